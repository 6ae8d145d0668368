"""Encodes an atlas as the bytes of its file.

Everything is under a checksum: HDF5's own for headers and the small datasets in them, gzip's for the other
datasets, and ours for text attributes. A record is compressed once, however often its atlas is saved.
"""

import io
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import h5py
import numpy as np
from h5py import h5a, h5d, h5p, h5s, h5t
from numpy.typing import NDArray

from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store.hdf5 import FORMAT, FORMAT_VERSION, Contents, limits
from gematlas.atlas_data.store.hdf5.checksums import DATA_CHECKSUM, TEXT_CHECKSUMS, text_checksums
from gematlas.atlas_data.store.hdf5.limits import RefusedError, at_most
from gematlas.atlas_data.util.array import Array

_MIN_COMPRESSED_BYTES = 4096
"""Below this, the index of a chunked dataset costs more than compression saves."""
_MAX_COMPACT_BYTES = 60_000
"""HDF5 keeps a dataset of just under 64 KiB in its header."""
_TEXT = h5py.string_dtype()
_HDF5_FORMAT = ("v110", "v110")
_packed: WeakKeyDictionary[Record, bytes] = WeakKeyDictionary()


class Encoded(NamedTuple):
    content: bytes
    contents: Contents


def encode(contents: Contents, earlier: Encoded | None = None) -> Encoded:
    """Encodes the contents, or raises RefusedError or OutOfBoundsError if they could not be read back.

    During a run, new records are appended to the `earlier` result. A finished atlas is written afresh.
    """
    contents.check_bounds()
    start = earlier.content if earlier and _only_adds_records(earlier.contents, contents) else b""
    content = io.BytesIO(start)
    with h5py.File(content, "r+" if start else "w", libver=_HDF5_FORMAT) as file:
        if not start:
            # The name of the format needs no checksum, since the reader accepts only one value.
            _create_attributes(file, {"format": FORMAT, "format_version": FORMAT_VERSION})
            _write_attributes(file.create_group("card"), asdict(contents.atlas.card))
        _copy_records(file, contents.atlas.records)
        if run := contents.unfinished:
            group = file.require_group("unfinished")
            group.attrs.update(finished=_texts(run.finished), remaining=_texts(run.remaining))
            request = {"request": _storable(run.request)}
            group.attrs.update(request | {TEXT_CHECKSUMS: text_checksums(request)})
            _copy_records(group, run.waiting)
    at_most(len(written := content.getvalue()), limits.FILE_BYTES, "it", "bytes")
    return Encoded(written, contents)


def _only_adds_records(old: Contents, new: Contents) -> bool:
    if not (old.unfinished and new.unfinished) or old.atlas.card != new.atlas.card:
        return False
    pairs = ((old.atlas.records, new.atlas.records), (old.unfinished.waiting, new.unfinished.waiting))
    return all(list(before.values()) == list(after.values())[: len(before)] for before, after in pairs)


def _copy_records(parent: h5py.Group, records: Mapping[str, Record]) -> None:
    at_most(len(records), limits.RECORDS, "it", "records")
    probes = parent["probes"] if "probes" in parent else parent.create_group("probes", track_order=True)
    for record in list(records.values())[len(probes) :]:
        if record not in _packed:
            _packed[record] = _pack(record)
        with h5py.File(io.BytesIO(_packed[record]), "r") as source:
            source.copy("record", probes, record.probe)


def _pack(record: Record) -> bytes:
    content = io.BytesIO()
    with h5py.File(content, "w", libver=_HDF5_FORMAT) as file:
        group = file.create_group("record")
        _write_attributes(group, {"run": record.run})
        for name in ("parameters", "conditions", "inputs"):
            _write_attributes(group.create_group(name), getattr(record, name))
        _write_arrays(group.create_group("evidence"), record.evidence)
        _write_arrays(group.create_group("maps"), record.maps)
        listings = group.create_group("sass")
        for kernel, listing in record.sass.items():
            at_most(listing.count("\n") + 1, limits.LISTING_LINES, kernel, "lines")
            _create(listings, kernel, listing.split("\n"))
        _write_findings(group.create_group("findings", track_order=True), record)
    return content.getvalue()


def _write_findings(group: h5py.Group, record: Record) -> None:
    arrays = f"/probes/{_checked(record.probe)}/evidence"
    for key, finding in record.findings.items():
        stored = {name: value for name, value in vars(finding).items() if value not in (None, "")}
        stored.pop("value", None)
        stored["status"] = finding.status.value
        if finding.evidence:
            stored["evidence"] = f"{arrays}/{finding.evidence}"
        if finding.conclusive:
            at_most(
                len("".join(map(str, np.ravel(finding.value)))), limits.TEXT_CHARACTERS, key, "characters"
            )
            _write_attributes(_create(group, key, finding.value), stored)
        else:
            _write_attributes(group.create_dataset(_checked(key), data=h5py.Empty("f")), stored)


def _write_arrays(group: h5py.Group, arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        dataset = _create(group, name, array.data)
        _write_attributes(
            dataset, {"axes": _texts(array.axes), "unit": array.unit, "description": array.description}
        )


def _create(group: h5py.Group, name: str, value: Any) -> h5py.Dataset:
    data = np.asarray(value)
    at_most(data.nbytes, limits.ARRAY_BYTES, name, "bytes")
    if data.dtype.kind == "U":
        data = _texts(data)
    if data.ndim and data.nbytes >= _MIN_COMPRESSED_BYTES:
        return group.create_dataset(
            _checked(name), data=data, chunks=data.shape, compression="gzip", shuffle=data.dtype.kind != "S"
        )
    # `create_dataset` ignores a layout for a single value.
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_obj_track_times(False)
    compact = data.nbytes < _MAX_COMPACT_BYTES
    creation.set_layout(h5d.COMPACT if compact else h5d.CONTIGUOUS)
    dataset = h5d.create(group.id, _checked(name).encode(), *_type_and_space(data), creation)
    dataset.write(h5s.ALL, h5s.ALL, data.copy(order="C"))
    if not compact:
        _create_attributes(h5py.Dataset(dataset), {DATA_CHECKSUM: zlib.crc32(data.tobytes())})
    return h5py.Dataset(dataset)


def _write_attributes(node: h5py.HLObject, attributes: Mapping[str, Any]) -> None:
    """Writes attributes, with the checksums of those that are text."""
    stored = {
        name: _storable(value) if isinstance(value, str) else value for name, value in attributes.items()
    }
    if len(checksums := text_checksums(stored)):
        stored[TEXT_CHECKSUMS] = checksums
    _create_attributes(node, stored)


def _create_attributes(node: h5py.HLObject, attributes: Mapping[str, Any]) -> None:
    at_most(len(attributes), limits.ATTRIBUTES, "a group", "attributes")
    for name, value in attributes.items():
        # The low-level call is three times as fast as `attrs`.
        data = np.array(value, _TEXT) if isinstance(value, str) else np.asarray(value)
        h5a.create(node.id, name.encode(), *_type_and_space(data)).write(data)


def _type_and_space(data: NDArray[Any]) -> tuple[Any, Any]:
    return h5t.py_create(data.dtype, logical=True), h5s.create_simple(data.shape)


def _storable(text: str) -> str:
    """Replaces what HDF5 cannot store, so that odd output of a tool cannot make a save fail."""
    return text[: limits.TEXT_CHARACTERS].replace("\0", " ").encode(errors="replace").decode()


def _texts(value: Any) -> NDArray[np.bytes_]:
    """Converts text to fixed-length UTF-8, which HDF5 can compress, unlike variable-length strings."""
    texts = np.asarray(value, np.str_)
    encoded = np.array([text.encode(errors="replace") for text in texts.ravel().tolist()], np.bytes_)
    return encoded.reshape(texts.shape).astype(h5py.string_dtype("utf-8", max(encoded.itemsize, 1)))


def _checked(name: str) -> str:
    if name in ("", ".") or "/" in name or "\0" in name:
        raise RefusedError(f"{name!r} cannot be the name of anything in HDF5")
    at_most(len(name), limits.NAME_CHARACTERS, "a name", "characters")
    return name

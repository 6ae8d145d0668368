"""Atlases as HDF5 files. docs/file-format.md describes the layout."""

import io
import os
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.card import Card
from gematlas.atlas_data.errors import AtlasError
from gematlas.atlas_data.files import replace_file
from gematlas.atlas_data.finding import Finding, Status
from gematlas.atlas_data.record import Array, Record

FORMAT = "gematlas"
FORMAT_VERSION = 1
_BUNDLED = Path(__file__).parent / "bundled"
_COMPRESS_FROM_BYTES = 4096
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SIGNATURE_WITHIN_BYTES = 4096


def bundled_names() -> list[str]:
    return sorted(path.stem for path in _BUNDLED.glob("*.h5"))


def resolve(source: str | os.PathLike[str]) -> Path:
    """The file that a path or a bundled name stands for. An existing file wins."""
    try:
        path = Path(source).expanduser()
        if path.is_file():
            return path
    except (OSError, RuntimeError) as error:
        raise AtlasError(f"Cannot read {source}: {getattr(error, 'strerror', error)}.") from error
    if str(source).lower() in bundled_names():
        return _BUNDLED / f"{str(source).lower()}.h5"
    problem = "is a folder" if path.is_dir() else "does not exist"
    raise AtlasError(f"{source} {problem}. Give an atlas file or one of: {', '.join(bundled_names())}.")


def load(source: str | os.PathLike[str]) -> Atlas:
    """Reads an atlas from a file or by its bundled name."""
    return _read(resolve(source), {})


def reload(path: Path, earlier: Atlas) -> Atlas:
    """Reads a file again, but of its records only those that are new since `earlier`."""
    return _read(path, {(record.probe, record.run): record for record in earlier.records.values()})


def _read(path: Path, kept: dict[tuple[str, str], Record]) -> Atlas:
    try:
        # All from one open file: a writer's rename can then neither lock us out nor tear it.
        with path.open("rb") as stream:
            start = stream.read(_SIGNATURE_WITHIN_BYTES)
            if _HDF5_SIGNATURE not in start:
                raise AtlasError(f"{path} is not an atlas: it is {'not an HDF5 file' if start else 'empty'}.")
            content = start + stream.read()
    except OSError as error:
        raise AtlasError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with h5py.File(io.BytesIO(content), "r") as file:
            _check_format(file, path)
            records = {
                name: kept.get((name, str(group.attrs["run"]))) or _read_record(name, group)
                for name, group in file["probes"].items()
            }
            return Atlas(_read_card(file["card"]), records)
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, AttributeError, OverflowError) as error:
        raise AtlasError(f"{path} is damaged or cut short: {error}") from error


def save(atlas: Atlas, destination: str | os.PathLike[str]) -> None:
    """Replaces the file in one step, so that a failure leaves the earlier atlas whole."""
    path = Path(destination).expanduser().resolve()
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
        file.create_group("card").attrs.update(asdict(atlas.card))
        probes = file.create_group("probes", track_order=True)
        for record in atlas.records.values():
            _write_record(probes.create_group(record.probe), record)
    try:
        replace_file(path, content.getvalue())
    except OSError as error:
        raise AtlasError(f"Cannot write {path}: {error.strerror}.") from error


def _check_format(file: h5py.File, path: Path) -> None:
    if str(file.attrs.get("format")) != FORMAT:
        raise AtlasError(f"{path} is an HDF5 file, but not a GemAtlas atlas.")
    version = int(file.attrs["format_version"])
    if version > FORMAT_VERSION:
        raise AtlasError(
            f"{path} has format version {version}, and this GemAtlas reads up to {FORMAT_VERSION}. "
            "Upgrade GemAtlas."
        )


def _plain(value: Any) -> Any:
    array = np.asarray(value)
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8")
    return array.tolist()


def _attributes(node: h5py.HLObject) -> dict[str, Any]:
    return {name: _plain(value) for name, value in node.attrs.items()}


def _text(value: Any) -> Any:
    """Text as fixed-length UTF-8, which, unlike variable-length strings, HDF5 can compress."""
    encoded = np.char.encode(np.asarray(value, np.str_), "utf-8")
    return encoded.astype(h5py.string_dtype("utf-8", max(encoded.itemsize, 1)))


def _create(group: h5py.Group, name: str, value: Any) -> h5py.Dataset:
    data = np.asarray(value)
    if data.dtype.kind == "U":
        data = _text(data)
    if data.ndim and data.nbytes >= _COMPRESS_FROM_BYTES:
        return group.create_dataset(
            name, data=data, chunks=data.shape, compression="gzip", shuffle=data.dtype.kind != "S"
        )
    return group.create_dataset(name, data=data)


def _read_card(group: h5py.Group) -> Card:
    stored = _attributes(group)
    major, minor = map(int, stored["compute_capability"])
    stored["compute_capability"] = (major, minor)
    for field in fields(Card):
        if isinstance(field.type, type) and not isinstance(stored[field.name], field.type):
            raise TypeError(f"the card's {field.name} is {stored[field.name]!r}")
    return Card(**{field.name: stored[field.name] for field in fields(Card)})


def _write_record(group: h5py.Group, record: Record) -> None:
    group.attrs["run"] = record.run
    for name in ("parameters", "conditions", "inputs"):
        group.create_group(name).attrs.update(getattr(record, name))
    _write_arrays(group.create_group("evidence"), record.evidence)
    _write_arrays(group.create_group("maps"), record.maps)
    listings = group.create_group("sass")
    for kernel, listing in record.sass.items():
        _create(listings, kernel, listing.split("\n"))
    findings = group.create_group("findings", track_order=True)
    for key, finding in record.findings.items():
        stored = {name: value for name, value in asdict(finding).items() if value not in (None, "")}
        stored.pop("value", None)
        stored["status"] = finding.status.value
        if finding.evidence:
            stored["evidence"] = f"{group.name}/evidence/{finding.evidence}"
        if finding.conclusive:
            _create(findings, key, finding.value).attrs.update(stored)
        else:
            findings.create_dataset(key, data=h5py.Empty("f")).attrs.update(stored)


def _write_arrays(group: h5py.Group, arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        dataset = _create(group, name, array.data)
        dataset.attrs.update(axes=_text(array.axes), unit=array.unit, description=array.description)


def _read_record(probe: str, group: h5py.Group) -> Record:
    return Record(
        probe=probe,
        findings={key: _read_finding(dataset) for key, dataset in group["findings"].items()},
        evidence={name: _read_array(dataset) for name, dataset in group["evidence"].items()},
        maps={name: _read_array(dataset) for name, dataset in group["maps"].items()},
        parameters=_attributes(group["parameters"]),
        conditions=_attributes(group["conditions"]),
        sass={kernel: "\n".join(_plain(lines[()])) for kernel, lines in group["sass"].items()},
        inputs=_attributes(group["inputs"]),
        run=str(group.attrs["run"]),
    )


def _read_array(dataset: h5py.Dataset) -> Array:
    data = np.asarray(dataset[()])
    if data.dtype.kind == "S":
        data = np.char.decode(data, "utf-8")
    stored = _attributes(dataset)
    axes = tuple(stored["axes"])
    return Array(data, axes, stored["unit"], stored["description"])


def _read_finding(dataset: h5py.Dataset) -> Finding:
    # People annotate files in HDFView: attributes that are not ours are passed over.
    known = {field.name for field in fields(Finding)} - {"value"}
    stored = {name: value for name, value in _attributes(dataset).items() if name in known}
    stored.setdefault("unit", "")
    stored["status"] = Status(stored["status"])
    stored["evidence"] = stored.get("evidence", "").rpartition("/")[2]
    return Finding(value=None if dataset.shape is None else _plain(dataset[()]), **stored)

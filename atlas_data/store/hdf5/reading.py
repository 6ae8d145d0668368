"""Decodes an atlas from the bytes of an untrusted file."""

import io
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from typing import Any, TypeVar

import h5py
from numpy.typing import NDArray

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.bounds import OutOfBoundsError
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.finding import Finding, Status
from gematlas.atlas_data.model.record import Record, Scalar
from gematlas.atlas_data.store.hdf5 import FORMAT, FORMAT_VERSION, Contents, Unfinished, limits
from gematlas.atlas_data.store.hdf5.limits import Budget, RefusedError, at_most
from gematlas.atlas_data.store.hdf5.nodes import Node, as_array, as_list, check_heaps, explore, root_of
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import AtlasError
from gematlas.atlas_data.util.text import one_line

T = TypeVar("T")
Known = Mapping[tuple[str, str], Record]

START_BYTES = 4096
"""`check_start` needs this much of a file."""
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_DAMAGE = (OSError, KeyError, TypeError, ValueError, RuntimeError, OverflowError, MemoryError)
_TRUNCATED = re.compile(r"truncated file.*stored_eof = (\d+)")
_MAX_MESSAGE_CHARACTERS = 400


def check_start(start: bytes, name: str) -> None:
    """Raises AtlasError, with the likely cause, unless these bytes start an HDF5 file."""
    if _SIGNATURE in start:
        return
    if not start:
        raise AtlasError(f"{name} is not an atlas: it is empty.")
    if _SIGNATURE.startswith(start):
        raise AtlasError(f"{name} is damaged or cut short: it has only {len(start)} bytes.")
    if _SIGNATURE[1:4] in start[: len(_SIGNATURE)]:
        raise AtlasError(f"{name} is damaged: its first bytes are altered, as by a transfer in text mode.")
    raise AtlasError(f"{name} is not an atlas: it is not an HDF5 file.")


def decode(content: bytes, name: str, known: Iterable[Record] = ()) -> Contents:
    """Decodes a file, whose `name` is used in messages. Records that are `known` are not read again."""
    check_start(content[:START_BYTES], name)
    try:
        with h5py.File(io.BytesIO(content), "r") as file:
            check_heaps(content)
            root = root_of(file)
            _check_format(root, name)
            explore(root, Budget())
            contents = _contents(root, {(record.probe, record.run): record for record in known})
        contents.check_bounds()
        return contents
    except (RefusedError, OutOfBoundsError) as error:
        raise AtlasError(f"{name} is refused: {_brief(error)}.") from error
    except _DAMAGE as error:
        cut = _TRUNCATED.search(str(error))
        cause = f"it has {len(content):,} of its {int(cut[1]):,} bytes" if cut else _brief(error)
        raise AtlasError(f"{name} is damaged or cut short: {cause}.") from error


def _brief(error: Exception) -> str:
    """Shortens an error's message to one line, since it may quote any text from the file."""
    text = one_line(str(error).strip("'\""))
    return text if len(text) <= _MAX_MESSAGE_CHARACTERS else f"{text[:_MAX_MESSAGE_CHARACTERS]}…"


class _Attributes:
    """The attributes of one group or dataset, read with their types checked."""

    def __init__(self, node: Node) -> None:
        self._path, self.stored = node.path or "/", node.attributes()

    def one(self, name: str, kind: type[T], default: T | None = None) -> T:
        value = self.stored.get(name, default)
        if value is None:
            raise ValueError(f"{self._path} lacks the attribute {name}")
        if type(value) is not kind:
            raise ValueError(
                f"the attribute {name} of {self._path} is {value!r}, not of type {kind.__name__}"
            )
        return value

    def several(self, name: str, kind: type[T]) -> list[T]:
        values = self.one(name, list)
        if any(type(value) is not kind for value in values):
            raise ValueError(f"the attribute {name} of {self._path} is not a list of type {kind.__name__}")
        return values

    def number(self, name: str) -> Any:
        value = self.stored.get(name)
        if value is not None and type(value) not in (int, float):
            raise ValueError(f"the attribute {name} of {self._path} is {value!r}, not a number")
        return value if value is not None and math.isfinite(value) else None


def _check_format(root: Node, name: str) -> None:
    attributes = _Attributes(root)
    if attributes.stored.get("format") == "gematlas-trace":
        raise AtlasError(f"{name} is a trace, not an atlas.")
    if attributes.stored.get("format") != FORMAT:
        raise AtlasError(f"{name} is an HDF5 file, but not a GemAtlas atlas.")
    version = attributes.one("format_version", int)
    if version < 1:
        raise ValueError(f"there is no format version {version}")
    if version > FORMAT_VERSION:
        raise AtlasError(
            f"{name} has format version {version}, and this GemAtlas reads up to {FORMAT_VERSION}. "
            "Upgrade GemAtlas."
        )


def _contents(root: Node, known: Known) -> Contents:
    atlas = Atlas(_card(root["card"]), _records(root["probes"], known))
    if "unfinished" not in root.children:
        return Contents(atlas)
    run = _Attributes(root["unfinished"])
    lists = (run.several(name, str) for name in ("finished", "remaining"))
    waiting = _records(root["unfinished"]["probes"], known)
    return Contents(atlas, Unfinished(run.one("request", str), next(lists), next(lists), waiting))


def _card(group: Node) -> Card:
    attributes = _Attributes(group)
    if len(capability := attributes.several("compute_capability", int)) != 2:
        raise ValueError(f"the card's compute_capability is {capability}")
    plain: dict[str, Any] = {
        item.name: attributes.one(item.name, item.type, None if item.default is MISSING else item.default)
        for item in fields(Card)
        if isinstance(item.type, type)
    }
    return Card(**plain, compute_capability=(capability[0], capability[1]))


def _records(group: Node, known: Known) -> dict[str, Record]:
    at_most(len(group.children), limits.RECORDS, "it", "records")
    records = {}
    for probe, child in group.children.items():
        run = _Attributes(child).one("run", str)
        records[probe] = known.get((probe, run)) or _record(probe, run, child)
    return records


def _record(probe: str, run: str, group: Node) -> Record:
    return Record(
        probe=probe,
        findings={key: _finding(dataset) for key, dataset in group["findings"].children.items()},
        evidence={name: _array(dataset) for name, dataset in group["evidence"].children.items()},
        maps={name: _array(dataset) for name, dataset in group["maps"].children.items()},
        parameters=_scalars(group["parameters"]),
        conditions=_scalars(group["conditions"]),
        sass={kernel: _listing(dataset) for kernel, dataset in group["sass"].children.items()},
        inputs={name: str(value) for name, value in _scalars(group["inputs"]).items()},
        run=run,
    )


def _scalars(group: Node) -> dict[str, Scalar]:
    return {name: value for name, value in group.attributes().items() if not isinstance(value, list)}


def _values(dataset: Node) -> NDArray[Any]:
    if (data := dataset.data()) is None:
        raise ValueError(f"{dataset.path} has no values")
    return data


def _listing(dataset: Node) -> str:
    lines = _values(dataset)
    at_most(lines.size, limits.LISTING_LINES, dataset.path, "lines")
    if lines.dtype.kind not in "SO":
        raise ValueError(f"{dataset.path} is not text")
    return b"\n".join(lines.ravel().tolist()).decode()


def _array(dataset: Node) -> Array:
    data, attributes = as_array(_values(dataset), dataset.path), _Attributes(dataset)
    if len(axes := attributes.several("axes", str)) != data.ndim:
        raise ValueError(f"{dataset.path} has {data.ndim} dimensions, and names {len(axes)} axes")
    return Array(data, tuple(axes), attributes.one("unit", str), attributes.one("description", str))


def _finding(dataset: Node) -> Finding:
    data, attributes = dataset.data(), _Attributes(dataset)
    if data is not None and data.ndim > 1:
        raise ValueError(f"{dataset.path} is neither one value nor a flat list")
    value, status = None if data is None else as_list(data, dataset.path), attributes.one("status", str)
    texts: dict[str, Any] = {
        name: attributes.one(name, str, "") for name in ("unit", "method", "evidence", "reason")
    }
    texts["evidence"] = texts["evidence"].rpartition("/")[2]
    stored: dict[str, Any] = {
        n: attributes.number(n) for n in ("uncertainty", "agreement", "held_out", "raw")
    }
    try:
        return Finding(value, status=Status(status), **stored | texts)
    except ValueError as error:
        raise ValueError(f"in {dataset.path}, {error}") from error

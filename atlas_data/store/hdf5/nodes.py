"""Reads the groups and datasets of an untrusted HDF5 file.

Everything that the file declares is checked before any data is read, so the library never opens another
file or loads a filter. Damage raises ValueError or one of h5py's errors.
"""

import itertools
import math
import struct
import zlib
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5l, h5o, h5s, h5t, h5z
from numpy.typing import NDArray

from gematlas.atlas_data.store.hdf5 import limits
from gematlas.atlas_data.store.hdf5.checksums import DATA_CHECKSUM, TEXT_CHECKSUMS, check_texts
from gematlas.atlas_data.store.hdf5.limits import Budget, RefusedError, at_most

_LINKS = {h5l.TYPE_SOFT: "a soft link", h5l.TYPE_EXTERNAL: "an external link, to another file"}
_FILTERS = [h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE, h5z.FILTER_FLETCHER32]
_PLAIN_CLASSES = (h5t.INTEGER, h5t.FLOAT, h5t.STRING, h5t.ENUM)
_HEAP = b"GCOL\x01"
_HEAP_HEADER = struct.Struct("<8xQ")
_HEAP_OBJECT = struct.Struct("<H6xQ")


@dataclass
class Node:
    path: str
    handle: Any
    children: dict[str, "Node"] = field(default_factory=dict)

    def __getitem__(self, name: str) -> "Node":
        if name not in self.children:
            raise ValueError(f"{self.path}/{name} is missing")
        return self.children[name]

    def attributes(self) -> dict[str, Any]:
        """Returns the attributes as Python values. Those that are neither numbers nor text are skipped."""
        found = {}
        for index in range(h5a.get_num_attrs(self.handle)):
            attribute = h5a.open(self.handle, index=index)
            name = attribute.name.decode()
            subject, shape = f"the attribute {name} of {self.path or '/'}", attribute.shape
            if shape is not None and (dtype := _plain_type(attribute)) is not None:
                at_most(_elements(shape), limits.LIST_ELEMENTS, subject, "elements")
                attribute.read(data := np.zeros(shape, dtype))
                found[name] = as_list(data, subject)
        check_texts(found, found.pop(TEXT_CHECKSUMS, ()), self.path or "/")
        return found

    def data(self) -> NDArray[Any] | None:
        """Returns a dataset's values, with text as bytes, or None if it has no value."""
        if not isinstance(self.handle, h5d.DatasetID):
            raise ValueError(f"{self.path} is not a dataset")
        if self.handle.shape is None:
            return None
        if (dtype := _plain_type(self.handle)) is None:
            raise RefusedError(f"{self.path} holds neither plain numbers nor text")
        data = np.zeros(self.handle.shape, dtype)
        if data.size:
            _check_stored(self, data)
            self.handle.read(h5s.ALL, h5s.ALL, data)
        has_checksum = h5a.exists(self.handle, DATA_CHECKSUM.encode())
        if has_checksum and self.attributes().get(DATA_CHECKSUM) != zlib.crc32(data.tobytes()):
            raise ValueError(f"{self.path} does not match its checksum")
        return data


def as_list(data: NDArray[Any], subject: str) -> Any:
    """Converts a small array to a Python scalar or list."""
    at_most(_elements(data.shape), limits.LIST_ELEMENTS, subject, "elements")
    if data.dtype.kind not in "SO":
        return data.tolist()
    texts = [text.decode() for text in data.flat]
    at_most(sum(map(len, texts)), limits.TEXT_CHARACTERS, subject, "characters")
    return texts if data.ndim else texts[0]


def as_array(data: NDArray[Any], subject: str) -> NDArray[Any]:
    """Converts text to NumPy strings, and numbers to the native byte order that compiled loops need."""
    if data.dtype.kind == "O":
        return np.array(as_list(data, subject), np.str_).reshape(data.shape)
    if data.dtype.kind == "S":
        return np.char.decode(data, "utf-8").reshape(data.shape)
    return data.astype(data.dtype.newbyteorder("="), copy=False)


def root_of(file: h5py.File) -> Node:
    """Returns the root group. It has no children until it is passed to `explore`."""
    root = Node("", h5o.open(file.id, b"/"))
    at_most(h5a.get_num_attrs(root.handle), limits.ATTRIBUTES, "its root", "attributes")
    return root


def explore(group: Node, budget: Budget, depth: int = 1) -> None:
    """Finds and checks everything below a group. A loop of hard links ends at the limit of depth."""
    at_most(depth, limits.DEPTH, "it", "or more levels of groups, or a loop of them")
    budget.spend(objects=len(group.handle))
    for name in h5py.Group(group.handle):
        if isinstance(name, bytes):
            raise ValueError(f"a name in {group.path or '/'} is not UTF-8")
        at_most(len(name), limits.NAME_CHARACTERS, f"a name in {group.path or '/'}", "characters")
        path, link = f"{group.path}/{name}", group.handle.links.get_info(name.encode()).type
        if link != h5l.TYPE_HARD:
            raise RefusedError(f"{path} is {_LINKS.get(link, 'a link of an unknown kind')}")
        child = group.children[name] = Node(path, h5o.open(group.handle, name.encode()))
        attributes = h5a.get_num_attrs(child.handle)
        at_most(attributes, limits.ATTRIBUTES, path, "attributes")
        budget.spend(attributes=attributes)
        if isinstance(child.handle, h5d.DatasetID):
            _check_declared(child, budget)
        elif isinstance(child.handle, h5py.h5g.GroupID):
            explore(child, budget, depth + 1)


def check_heaps(content: bytes) -> None:
    """Checks the sizes in the heaps that hold text, since a wrong one makes HDF5 loop for ever."""
    start = content.find(_HEAP)
    while 0 <= start <= len(content) - _HEAP_HEADER.size:
        at, end = start + _HEAP_HEADER.size, start + _HEAP_HEADER.unpack_from(content, start)[0]
        while at + _HEAP_OBJECT.size <= end <= len(content):
            number, size = _HEAP_OBJECT.unpack_from(content, at)
            step = _HEAP_OBJECT.size + -(-size // 8) * 8 if number else size
            if step < _HEAP_OBJECT.size or at + step > end:
                raise ValueError(f"the text at byte {at:,} is garbled")
            at += step
        start = content.find(_HEAP, at)


def _elements(shape: tuple[int, ...]) -> int:
    """Counts an empty axis as one element, so that it cannot hide a huge axis."""
    return math.prod(max(length, 1) for length in shape)


def _plain_type(holder: Any) -> np.dtype[Any] | None:
    stored = holder.get_type()
    if stored.get_class() not in _PLAIN_CLASSES:
        return None
    dtype: np.dtype[Any] = stored.dtype
    return dtype if dtype.kind in "SO" or dtype.itemsize <= 8 else None


def _filters(creation: Any) -> list[int]:
    return [creation.get_filter(index)[0] for index in range(creation.get_nfilters())]


def _check_declared(dataset: Node, budget: Budget) -> None:
    path, creation = dataset.path, dataset.handle.get_create_plist()
    # This comes first, since asking a virtual dataset for its shape opens its sources.
    if creation.get_layout() == h5d.VIRTUAL:
        raise RefusedError(f"{path} is a virtual dataset, made of others")
    if creation.get_external_count():
        raise RefusedError(f"{path} has external storage, in another file")
    filters = _filters(creation)
    if filters != [known for known in _FILTERS if known in filters]:
        raise RefusedError(f"{path} needs the HDF5 filters {filters}, and only shuffle and gzip are read")
    shape, stored = dataset.handle.shape or (), dataset.handle.get_type()
    width = stored.get_size() * (4 if stored.get_class() == h5t.STRING else 1)
    at_most(len(shape), limits.DIMENSIONS, path, "dimensions")
    at_most(size := _elements(shape) * width, limits.ARRAY_BYTES, path, "bytes unpacked")
    if creation.get_layout() == h5d.CHUNKED:
        chunk = creation.get_chunk()
        at_most(math.prod(chunk) * width, limits.ARRAY_BYTES, f"a chunk of {path}", "bytes unpacked")
        chunks = math.prod(-(-length // step) for length, step in zip(shape, chunk, strict=True))
        budget.spend(chunks=chunks)
        size = max(size, chunks * math.prod(chunk) * width)
    budget.spend(bytes=size)


def _check_stored(dataset: Node, data: NDArray[Any]) -> None:
    """Checks the stored bytes: HDF5 fills in what was never written, and unpacks a chunk to any size."""
    creation = dataset.handle.get_create_plist()
    if not dataset.handle.get_storage_size():
        raise ValueError(f"{dataset.path} was never written")
    if creation.get_layout() != h5d.CHUNKED:
        return
    if data.dtype.kind == "O":
        raise RefusedError(f"{dataset.path} holds text of variable length in chunks")
    chunk, filters = creation.get_chunk(), _filters(creation)
    declared = math.prod(chunk) * dataset.handle.get_type().get_size()
    for corner in itertools.product(*map(range, [0] * data.ndim, data.shape, chunk)):
        skipped, content = dataset.handle.read_direct_chunk(corner)
        applied = [kind for place, kind in enumerate(filters) if not skipped >> place & 1]
        content = content[:-4] if h5z.FILTER_FLETCHER32 in applied else content
        if h5z.FILTER_DEFLATE in applied:
            try:
                content = zlib.decompressobj().decompress(content, declared + 1)
            except zlib.error as error:
                raise ValueError(f"{dataset.path} cannot be unpacked") from error
        if len(content) != declared:
            raise ValueError(f"{dataset.path} does not unpack to the size that it declares")

"""Finds and reads atlas files, and changes them safely beside other readers and writers."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.bounds import OutOfBoundsError
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store.hdf5 import Contents, limits
from gematlas.atlas_data.store.hdf5.limits import RefusedError, at_most
from gematlas.atlas_data.store.hdf5.reading import START_BYTES, check_start, decode
from gematlas.atlas_data.store.hdf5.writing import Encoded, encode
from gematlas.atlas_data.util.errors import AtlasError
from gematlas.atlas_data.util.files import replace_file
from gematlas.atlas_data.util.locks import LockFile
from gematlas.atlas_data.util.paths import PathError, expanded, real

_BUNDLED = Path(__file__).parent / "bundled"
_LOCK_TIMEOUT_SECONDS = 60.0
"""A save takes a few seconds at most, so a writer that holds the lock for this long is stuck."""
_POLL_SECONDS = 0.02


def bundled_names() -> list[str]:
    return sorted(path.stem for path in _BUNDLED.glob("*.h5"))


def resolve(source: str | os.PathLike[str]) -> Path:
    """Returns the file that a path or a bundled name stands for. An existing file takes precedence."""
    try:
        path = expanded(source)
        if real(path).is_file():
            return path
    except PathError as error:
        raise AtlasError(str(error)) from error
    except OSError as error:
        raise AtlasError(f"Cannot read {source}: {error.strerror}.") from error
    if str(source).lower() in bundled_names():
        return _BUNDLED / f"{str(source).lower()}.h5"
    problem = "is a folder" if path.is_dir() else "is not a plain file" if path.exists() else "does not exist"
    raise AtlasError(f"{source} {problem}. Give an atlas file or one of: {', '.join(bundled_names())}.")


def load(source: str | os.PathLike[str]) -> Atlas:
    """Reads an atlas from a file or by its bundled name."""
    path = resolve(source)
    return decode(_content(path), str(path)).atlas


def reload(path: Path, earlier: Atlas) -> Atlas:
    """Reads a file again, reusing the records that have not changed since `earlier`."""
    return decode(_content(path), str(path), earlier.records.values()).atlas


def writable(source: str | os.PathLike[str]) -> Path:
    """Returns the file of an atlas if a record can be added to it. Call it before the work starts."""
    path = resolve(source)
    if path != expanded(source):
        raise AtlasError(f"{source} is a bundled atlas, and is not changed. Work on a copy of {path}.")
    AtlasFile(path).check_writable()
    return path


def save(atlas: Atlas, destination: str | os.PathLike[str]) -> None:
    """Replaces the file, whatever it holds, in one step."""
    AtlasFile(destination).replace(Contents(atlas))


def add_record(path: Path, record: Record, card: Card) -> Atlas:
    """Adds to the atlas of `card`, keeping all that other processes have written to it meanwhile."""
    return AtlasFile(path).update(card, lambda old: replace(old, atlas=old.atlas.with_record(record))).atlas


def to_bytes(atlas: Atlas) -> bytes:
    return _encoded(Contents(atlas), "the atlas").content


def from_bytes(content: bytes, name: str) -> Atlas:
    return decode(content, name).atlas


class AtlasFile:
    """An atlas file. Each change takes a lock, reads the file again, and replaces it in one step."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._name = str(path)
        try:
            self._path = real(path)
        except PathError as error:
            raise AtlasError(str(error)) from error
        self._seen: Encoded | None = None
        self._written: Encoded | None = None

    def check_writable(self) -> None:
        if not os.path.isdir(self._path.parent):  # noqa: PTH112 - it never raises
            raise AtlasError(f"Cannot write {self._name}: the folder {self._path.parent} does not exist.")
        if os.path.isdir(self._path):  # noqa: PTH112
            example = Path(self._name) / "card.h5"
            raise AtlasError(f"Cannot write {self._name}: it is a folder. Name a file, such as {example}.")
        with self._changing():
            if self._path.exists() and not self._path.is_file():
                raise AtlasError(f"Cannot write {self._name}: it is not a plain file.")
            if self._path.exists() and not os.access(self._path, os.W_OK):
                raise AtlasError(f"Cannot write {self._name}: it is read-only.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other runs of probes out of the file. Other processes may still add records."""
        self.check_writable()
        with self._locked("run", 0, "Another run is probing into {}. Wait for it, or choose another file."):
            yield

    def read(self, card: Card) -> Contents:
        """Returns the file's contents, which must be of this card, or an empty atlas if there is no file."""
        if not self._path.exists():
            # If the file was removed during the run, its last contents are written again.
            return self._seen.contents if self._seen else Contents(Atlas(card))
        content = _content(resolve(self._path))
        if self._seen is None or content != self._seen.content:
            self._seen = Encoded(content, decode(content, self._name, self._known()))
        if (own := self._seen.contents.atlas.card).identity != card.identity:
            raise AtlasError(
                f"{self._name} is the atlas of another card ({own.title}, {own.identity}) than this "
                f"{card.title} ({card.identity}). Choose a new file."
            )
        return self._seen.contents

    def update(self, card: Card, change: Callable[[Contents], Contents]) -> Contents:
        with self._changing():
            self._write(changed := change(self.read(card)))
        return changed

    def replace(self, contents: Contents) -> None:
        with self._changing():
            self._write(contents)

    def _known(self) -> Iterable[Record]:
        if self._seen:
            yield from self._seen.contents.atlas.records.values()
            yield from run.waiting.values() if (run := self._seen.contents.unfinished) else ()

    def _write(self, contents: Contents) -> None:
        encoded = _encoded(contents, self._name, self._written)
        replace_file(self._path, encoded.content)
        self._seen = self._written = encoded

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._locked(
            "write", _LOCK_TIMEOUT_SECONDS, "Cannot write {}: another process keeps it locked."
        ):
            try:
                yield
            except OSError as error:
                raise self._unwritable(error) from error

    @contextmanager
    def _locked(self, purpose: str, seconds: float, refusal: str) -> Iterator[None]:
        lock, deadline = LockFile.beside(self._path, purpose), time.monotonic() + seconds
        try:
            while not lock.acquire():
                if time.monotonic() >= deadline:
                    raise AtlasError(refusal.format(self._name))
                time.sleep(_POLL_SECONDS)
        except OSError as error:
            raise self._unwritable(error) from error
        try:
            yield
        finally:
            lock.release()

    def _unwritable(self, error: OSError) -> AtlasError:
        return AtlasError(f"Cannot write {self._name}: {error.strerror}.")


def _content(path: Path) -> bytes:
    try:
        # The file is opened only once, so a writer's rename cannot give a mix of old and new bytes.
        with path.open("rb") as stream:
            check_start(stream.read(START_BYTES), str(path))
            at_most(os.fstat(stream.fileno()).st_size, limits.FILE_BYTES, "it", "bytes")
            stream.seek(0)
            return stream.read()
    except OSError as error:
        raise AtlasError(f"Cannot read {path}: {error.strerror}.") from error
    except RefusedError as error:
        raise AtlasError(f"{path} is refused: {error}.") from error


def _encoded(contents: Contents, name: str, earlier: Encoded | None = None) -> Encoded:
    try:
        return encode(contents, earlier)
    except (RefusedError, OutOfBoundsError) as error:
        raise AtlasError(f"Cannot write {name}: {error}.") from error

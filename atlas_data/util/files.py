"""Replaces files in one step, so that a failed or killed write leaves the old content whole."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from gematlas.atlas_data.util.locks import LockFile
from gematlas.atlas_data.util.paths import real

_TEMPORARY = ".gematlas.{}.partial"
_RETRY_SECONDS = 0.005
_READER_SECONDS = 2.0
"""GemAtlas reads a file in one call, which takes far less than this. Other programs may keep it open."""


def replace_file(path: Path, content: bytes) -> None:
    """Writes a file so that readers see the old content or the new, never a part. Raises OSError."""
    replace_files(path.parent, {path.name: content})


def replace_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Writes several files, and replaces none until all are on the disk. Raises OSError.

    A symbolic link stays a link, and the file that it points to is replaced.
    """
    targets = {real(folder / name): content for name, content in contents.items()}
    for target in targets:
        if target.exists() and not target.is_file():
            raise OSError(
                errno.EINVAL, f"{target} is {'a folder' if target.is_dir() else 'not a plain file'}"
            )
    with ExitStack() as cleanup:
        writer = os.urandom(8).hex()
        for parent in {target.parent for target in targets}:
            _remove_abandoned(parent)
            lock = _lock_of(parent, writer)
            cleanup.callback(lock.release)
            # Only a writer that is looking for abandoned files can hold it, and only for a moment.
            while not lock.acquire():
                time.sleep(_RETRY_SECONDS)
        written = {}
        for number, (target, content) in enumerate(targets.items()):
            written[target] = temporary = target.with_name(_TEMPORARY.format(f"{writer}.{number}"))
            cleanup.callback(_remove, temporary)
            with temporary.open("xb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
        for target, temporary in written.items():
            with suppress(OSError):
                shutil.copymode(target, temporary)
            _rename(temporary, target)


def _rename(temporary: Path, target: Path) -> None:
    """Windows refuses to replace a file that is open, so this waits there for a reader to finish."""
    deadline = time.monotonic() + _READER_SECONDS * (sys.platform == "win32")
    while True:
        try:
            temporary.replace(target)
            return
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_RETRY_SECONDS)


def _lock_of(folder: Path, writer: str) -> LockFile:
    """Returns the lock that a writer holds for as long as it has temporary files in a folder."""
    return LockFile(folder / _TEMPORARY.format(f"{writer}.lock"))


def _remove_abandoned(folder: Path) -> None:
    """Removes the temporary files of writers that were killed, which is shown by their locks being free."""
    with suppress(OSError):
        for writer in {path.name.split(".")[2] for path in folder.glob(_TEMPORARY.format("*"))}:
            lock = _lock_of(folder, writer)
            with suppress(OSError):
                if lock.acquire() and lock.is_enforced:
                    for temporary in folder.glob(_TEMPORARY.format(f"{writer}.[0-9]*")):
                        _remove(temporary)
            lock.release()


def _remove(temporary: Path) -> None:
    with suppress(OSError):
        temporary.unlink()

"""Locks between processes. The system holds them, so they go with their owner however it ends."""

import errno
import os
import sys
import zlib
from contextlib import suppress
from pathlib import Path

_TAKEN = (errno.EAGAIN, errno.EACCES, errno.EDEADLK)


def try_lock(descriptor: int) -> bool:
    """False if another holds the file. Raises OSError on a file system that has no locks."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in _TAKEN:
            return False
        raise
    return True


def still_names(path: Path, descriptor: int) -> bool:
    """Whether the open file is the one at `path`: its last holder may have removed it meanwhile."""
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


class LockFile:
    """An empty file that is there while it is held. One that a killed process left is taken over."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    @classmethod
    def beside(cls, file: Path, purpose: str) -> "LockFile":
        """Named by a digest, since the file's own name may already be as long as a name can be."""
        return cls(file.with_name(f".gematlas.{zlib.crc32(os.fsencode(file.name)):08x}.{purpose}"))

    def acquire(self) -> bool:
        """False if another holds it. Raises OSError if the folder cannot be written."""
        while self._descriptor is None:
            descriptor = self._open()
            try:
                free = try_lock(descriptor)
            except OSError:
                free = True  # Some cluster file systems have no locks, and must be usable all the same.
            if free and still_names(self._path, descriptor):
                self._descriptor = descriptor
            else:
                os.close(descriptor)
                if not free:
                    return False
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            # Removed while still held, or it could be the next holder's file that goes.
            with suppress(OSError):
                self._path.unlink()
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self) -> int:
        flags = os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
        try:
            return os.open(self._path, flags | os.O_RDWR, 0o666)
        except PermissionError:
            # In a shared folder it may be a colleague's.
            return os.open(self._path, flags | os.O_RDONLY, 0o666)

"""A lock between processes. The operating system holds it, so it is released however its owner ends."""

import errno
import os
import zlib
from contextlib import suppress
from pathlib import Path

_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
"""Some cluster file systems have no locks. They must still be usable, by one writer at a time."""


class LockFile:
    """A `filelock` lock whose file is removed on release, since it stands in the user's own folder."""

    def __init__(self, path: Path) -> None:
        # Commands that only read never pay for this import.
        from filelock import FileLock

        self._path = path
        self._lock = FileLock(path, mode=0o666, thread_local=False, fallback_to_soft=False)

    @classmethod
    def beside(cls, file: Path, purpose: str) -> "LockFile":
        """Names the lock by a checksum, since the file's own name may be as long as a name can be."""
        return cls(file.with_name(f".gematlas.{zlib.crc32(os.fsencode(file.name)):08x}.{purpose}"))

    @property
    def is_enforced(self) -> bool:
        """Whether the lock is really held. After `acquire` it is not on a file system without locks."""
        return self._lock.is_locked

    def acquire(self) -> bool:
        """Returns False if another process holds the lock. Raises OSError if the folder is not writable."""
        try:
            self._path.parent.stat()  # Otherwise filelock would make a missing folder.
            self._lock.acquire(blocking=False)
        except TimeoutError:
            return False
        except OSError as error:
            if error.errno not in _NO_LOCKS_HERE:
                raise
            self._remove_file()
        return True

    def release(self) -> None:
        if self._lock.is_locked:
            # The file goes first. After the release it could already be the next holder's.
            self._remove_file()
            self._lock.release(force=True)

    def _remove_file(self) -> None:
        with suppress(OSError):
            self._path.unlink()

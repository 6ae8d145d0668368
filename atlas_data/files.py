"""Writing a file so that a failure costs nothing."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from gematlas.atlas_data.locks import still_names, try_lock

_PARTIAL = ".gematlas.{}.partial"


def replace_file(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, never a part of either. Raises OSError."""
    remove_abandoned(path.parent)
    while not _replace_through(path.with_name(_PARTIAL.format(os.urandom(8).hex())), path, content):
        pass


def remove_abandoned(folder: Path) -> None:
    """Removes the temporary files of writers that were killed. A living writer holds a lock on its own."""
    with suppress(OSError):
        for partial in folder.glob(_PARTIAL.format("*")):
            with suppress(OSError):
                if sys.platform == "win32":
                    partial.unlink()  # It refuses while the file is open.
                elif partial.is_file():
                    with partial.open("r+b") as stream:
                        if try_lock(stream.fileno()):
                            partial.unlink()


def _replace_through(partial: Path, path: Path, content: bytes) -> bool:
    """False if another writer took the new file for abandoned before it was locked."""
    try:
        with partial.open("xb") as stream:
            with suppress(OSError):
                if not try_lock(stream.fileno()) or not still_names(partial, stream.fileno()):
                    return False
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
            with suppress(OSError):
                shutil.copymode(path, partial)
            if sys.platform == "win32":
                stream.close()
            partial.replace(path)
        return True
    finally:
        with suppress(OSError):
            partial.unlink()

"""Writing a file so that a failure costs nothing."""

import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from gematlas.atlas_data.util.locks import still_names, try_lock

_PARTIAL = ".gematlas.{}.partial"


def replace_file(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, never a part of either. Raises OSError."""
    replace_files(path.parent, {path.name: content})


def replace_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """None is replaced until all are on the disk, so a full one leaves no mixture of old and new."""
    _remove_abandoned(folder)
    with ExitStack() as cleanup:
        written = {name: _write_partial(folder, content, cleanup) for name, content in contents.items()}
        for name, partial in written.items():
            with suppress(OSError):
                shutil.copymode(folder / name, partial)
            partial.replace(folder / name)


def _remove_abandoned(folder: Path) -> None:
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


def _write_partial(folder: Path, content: bytes, cleanup: ExitStack) -> Path:
    while True:
        partial = folder / _PARTIAL.format(os.urandom(8).hex())
        cleanup.callback(_remove, partial)
        stream = cleanup.enter_context(partial.open("xb"))
        with suppress(OSError):
            if not try_lock(stream.fileno()) or not still_names(partial, stream.fileno()):
                continue  # Another writer took it for abandoned before it was locked.
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
        if sys.platform == "win32":
            stream.close()
        return partial


def _remove(partial: Path) -> None:
    with suppress(OSError):
        partial.unlink()

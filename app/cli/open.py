"""The command `gematlas open`, which opens the window."""

import gc
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Annotated

import typer

from gematlas.app.support.qt_check import require_window
from gematlas.atlas_data.store import atlas_files


def open_(
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="ATLAS", help="Atlas files, bundled names, or a trace file.")
    ] = None,
) -> None:
    """Open the window. The word `open` may be left out."""
    for source in sources or []:
        atlas_files.resolve(source)
    with _without_cuda_bindings():
        # The check waits for a child process, so the imports can run meanwhile. Its message wins over theirs.
        with ThreadPoolExecutor(1) as pool, _without_collection():
            check = pool.submit(require_window)
            try:
                from gematlas.app.window.launch import open_window
            finally:
                check.result()

        raise typer.Exit(open_window(sources or []))


@contextmanager
def _without_cuda_bindings() -> Iterator[None]:
    """pyqtgraph loads CUDA's bindings if it can, and only the window's child processes need them."""
    sys.modules.setdefault("cuda.bindings", None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules["cuda.bindings"] is None:
            del sys.modules["cuda.bindings"]


@contextmanager
def _without_collection() -> Iterator[None]:
    """Imports make many objects and almost no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

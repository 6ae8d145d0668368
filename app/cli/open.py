"""`gematlas [ATLAS...]`: the window."""

import gc
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import typer

from gematlas.app.qt_check import require_window
from gematlas.atlas_data import store


def open_(
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="ATLAS", help="Atlas files or bundled names.")
    ] = None,
) -> None:
    """Open the window. The word `open` may be left out."""
    for source in sources or []:
        store.resolve(source)
    # Starting makes many objects and next to no garbage. The window turns collection on again.
    gc.disable()
    # The check waits for a child process, so the imports can run meanwhile. Its message wins over theirs.
    with ThreadPoolExecutor(1) as pool:
        check = pool.submit(require_window)
        try:
            from gematlas.app.window.launch import open_window
        finally:
            check.result()

    raise typer.Exit(open_window(sources or []))

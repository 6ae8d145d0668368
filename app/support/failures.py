"""Words the message for an unexpected error."""

import os

from gematlas.atlas_data.util.text import one_line

_TRACEBACKS = "GEMATLAS_TRACEBACK"
_MAX_QUOTED_CHARACTERS = 300


def wants_tracebacks() -> bool:
    return os.environ.get(_TRACEBACKS, "") not in ("", "0")


def explain(error: BaseException) -> str:
    what = one_line(f"{type(error).__name__}: {error}")[:_MAX_QUOTED_CHARACTERS].rstrip(".: ")
    if isinstance(error, MemoryError | OSError):
        return f"{what}."
    return (
        f"Unexpected {what}.\nIf the atlas was edited, its findings and arrays may not fit each other. "
        f"If not, this is a fault of GemAtlas, and {_TRACEBACKS}=1 shows where."
    )

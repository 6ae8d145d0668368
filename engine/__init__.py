"""Devices, probes and inference."""

from typing import TYPE_CHECKING, Any

from gematlas.atlas_data.util import moved as moved

if TYPE_CHECKING:
    from gematlas.engine.probes.l2.slices.mapping import map_buffer

__all__ = ["map_buffer"]


def __getattr__(name: str) -> Any:
    """Loads SciPy and the rest only for those who map a buffer."""
    if name == "map_buffer":
        from gematlas.engine.probes.l2.slices.mapping import map_buffer

        return map_buffer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

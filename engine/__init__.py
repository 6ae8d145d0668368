"""Devices, probes and inference."""

from typing import TYPE_CHECKING, Any

from gematlas.atlas_data.util import moved as moved

if TYPE_CHECKING:
    from gematlas.engine.probes.l2.slices.mapping import map_buffer
    from gematlas.engine.traffic.model import explain

__all__ = ["explain", "map_buffer"]


def __getattr__(name: str) -> Any:
    """Loads SciPy and the rest only for those who ask for these functions."""
    if name == "map_buffer":
        from gematlas.engine.probes.l2.slices.mapping import map_buffer

        return map_buffer
    if name == "explain":
        from gematlas.engine.traffic.model import explain

        return explain
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

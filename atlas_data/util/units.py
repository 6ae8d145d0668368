"""Sizes that the CUDA programming model fixes, and how sizes are written."""

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

SECTOR = 32
"""The unit in which memory is moved."""
LINE = 128
"""The step at which probes sample addresses. The caches' own line sizes are findings."""
PAGE = 2 * MIB
"""The driver's large page: below this, virtual and physical address bits agree."""


def format_bytes(count: float) -> str:
    for size, unit in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if count >= size:
            return f"{count / size:.4g} {unit}"
    return f"{count:.4g} B"

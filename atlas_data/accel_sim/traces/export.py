"""Writes a folder of traces."""

from collections.abc import Sequence
from pathlib import Path

from gematlas.atlas_data.accel_sim.traces.report import RefusedKernelError, Report
from gematlas.atlas_data.traces.kernel import Kernel


def write_traces(kernels: Sequence[Kernel], folder: Path, compress: bool = True) -> Report:
    """Writes `kernelslist.g`, a trace for each kernel and `NOTES.md`, or raises and writes nothing."""
    raise RefusedKernelError("Instructions cannot be exported yet.")

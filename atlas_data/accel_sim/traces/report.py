"""What an export of traces did to each kernel."""

from dataclasses import dataclass
from typing import NamedTuple

from gematlas.atlas_data.util.export_files import ExportError

FORMAT_NAME = "accel-sim-trace"
KERNEL_LIST = "kernelslist.g"
NOTES = "NOTES.md"


class RefusedKernelError(ExportError):
    """A kernel has no instructions, or uses something that a 1.x trace cannot express."""


class Lowering(NamedTuple):
    """One opcode that the trace does not hold as the card ran it."""

    opcode: str
    written_as: str
    count_recovered: int
    """How many times warps executed it."""
    count_written: int
    """How many lines of the trace stand for those executions."""


@dataclass(frozen=True)
class KernelReport:
    name: str
    file: str
    """Its name within the folder."""
    recovered: int
    """Warp instructions, as the card ran them."""
    written: int
    """Warp instructions in the trace."""
    lowerings: tuple[Lowering, ...]
    approximations: tuple[str, ...]
    """Sentences that every result from this trace must repeat."""


@dataclass(frozen=True)
class Report:
    kernels: tuple[KernelReport, ...]
    refused: tuple[str, ...] = ()
    """A sentence for each kernel that was left out."""

"""Checks the slice hash against Nsight Compute's counters, where the driver allows reading them.

The profiler counts the atomics in each slice, and reports the largest count and the sum. The two are equal if
all lines that the hash assigns to one slice do lie in one. Run as a module, this file is the profiled
program.
"""

import sys
from dataclasses import dataclass
from os import PathLike

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.store.atlas_files import load, resolve
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.devices.opening import open_device
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.nsight import OUR_FAILURE, find_profiler, profile
from gematlas.engine.probes.l2.slices.mapping import buffer_pages, known_hash

_COUNTER = "lts__t_sectors_srcunit_tex_op_atom"
_LINES = 2048
_PASSES = 256
"""A launch claims its SMs with atomics that fall in other slices. So many passes make those negligible."""
_MIN_BUSIEST_SHARE = 0.998
"""This allows for the launch's own atomics, and for four wrong lines of the 2,048."""
_MAX_CONTROL_ERROR = 0.02
"""The control only has to tell two slices from one, so it can be loose."""


@dataclass(frozen=True)
class CounterCheck:
    shares: list[float]
    """For each slice, the share of the atomics on its predicted lines that the busiest slice served."""
    control: float
    """The same share for the lines of two slices together, where it must be one half."""

    @property
    def confirmed(self) -> int:
        """Counts the predicted slices whose atomics a single slice served."""
        return sum(share >= _MIN_BUSIEST_SHARE for share in self.shares)

    @property
    def passed(self) -> bool:
        return self.confirmed == len(self.shares) and abs(self.control - 0.5) <= _MAX_CONTROL_ERROR


def check_counters(source: str | PathLike[str], device: str) -> CounterCheck:
    """Checks every slice. Raises UnsupportedError where the counters cannot be read."""
    if device.strip().lower().startswith("twin"):
        raise UnsupportedError("a twin has no hardware counters")
    find_profiler()
    atlas = load(source)
    known_hash(atlas)
    busiest, total = profile(
        [__name__, str(resolve(source)), device],
        ["--cache-control", "none", "--kernel-name", "program"],
        [f"{_COUNTER}.max", f"{_COUNTER}.sum"],
        atlas.value(schema.L2_SLICES) + 1,
    )
    *shares, control = (largest / summed for largest, summed in zip(busiest, total, strict=True))
    return CounterCheck(shares, control)


def atomic_programs(context: ProbeContext) -> list[Program]:
    """Returns a program of atomics for each predicted slice, and a last one for two slices together."""
    pages, atlas = buffer_pages(context), context.atlas
    slices, offsets = range(atlas.value(schema.L2_SLICES)), np.arange(0, pages.size, LINE)
    predicted = pages.slices(offsets)
    if not np.isin(slices, predicted).all():
        raise InconclusiveError("the hash gives no line to one of the slices")
    lines = [context.rng.choice(offsets[predicted == slice], _LINES) for slice in slices]
    programs = []
    for slice, table in zip([*slices, slices[0]], [*lines, np.concatenate(lines[:2])], strict=True):
        programs.append(Program(table))
        for _ in range(_PASSES):
            programs[-1].over(Op.ATOMIC, _nearest_sm(atlas, slice), Pace.BULK)
    return programs


def _nearest_sm(atlas: Atlas, slice: int) -> int:
    return int(atlas.map(schema.SLICE_LATENCY)[:, slice].argmin())


def _run_under_profiler(source: str, device: str) -> None:
    try:
        context = ProbeContext(open_device(device), load(source))
        context.warm_up()
        for program in atomic_programs(context):
            context.device.run(context.buffer, [program])
    except (GemAtlasError, InconclusiveError) as error:
        sys.exit(f"{OUR_FAILURE}{error}")


if __name__ == "__main__":
    _run_under_profiler(*sys.argv[1:])

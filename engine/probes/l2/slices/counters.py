"""Cross-checks the slice hash with Nsight Compute's counters, where the driver allows them.

The profiler counts atomics in each slice, and reports the largest count and the sum. If all lines that the
hash gives to one slice do lie in one, the two are equal. Run as a module, this is the profiled program.
"""

import sys
from dataclasses import dataclass
from os import PathLike

import numpy as np

from gematlas.atlas_data.cache.operations import Op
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
"""The atomics with which a launch claims its SMs fall in other slices: these drown them."""
_SINGLE = 0.998
_CONTROL_SPREAD = 0.02


@dataclass(frozen=True)
class CounterCheck:
    shares: dict[int, float]
    """For each slice tried, the share of the atomics on its predicted lines that the busiest slice served."""
    control: float
    """The same for the lines of two slices together, where it must be a half."""

    @property
    def single(self) -> int:
        return sum(share >= _SINGLE for share in self.shares.values())

    @property
    def passed(self) -> bool:
        return self.single == len(self.shares) and abs(self.control - 0.5) <= _CONTROL_SPREAD


def check_counters(source: str | PathLike[str], device: str) -> CounterCheck:
    """Tries every slice. Raises UnsupportedError where counters cannot be read."""
    if device.strip().lower().startswith("twin"):
        raise UnsupportedError("a twin has no hardware counters")
    find_profiler()
    atlas = load(source)
    known_hash(atlas)
    busiest, total = profile(
        [__name__, str(resolve(source)), device],
        ["--cache-control", "none", "--kernel-name", "program"],
        [f"{_COUNTER}.max", f"{_COUNTER}.sum"],
        atlas.value("l2.slices") + 1,
    )
    *shares, control = (most / every for most, every in zip(busiest, total, strict=True))
    return CounterCheck(dict(enumerate(shares)), control)


def hammering(context: ProbeContext) -> list[Program]:
    """Atomics on predicted lines from all over the buffer: for each slice, and last for two together."""
    pages, atlas = buffer_pages(context), context.atlas
    slices, offsets = range(atlas.value("l2.slices")), np.arange(0, pages.size, LINE)
    predicted = pages.slices(offsets)
    if not np.isin(slices, predicted).all():
        raise InconclusiveError("the hash gives no line to one of the slices")
    lines = [context.rng.choice(offsets[predicted == slice], _LINES) for slice in slices]
    programs = []
    for slice, table in zip([*slices, slices[0]], [*lines, np.concatenate(lines[:2])], strict=True):
        programs.append(Program(table))
        for _ in range(_PASSES):
            programs[-1].over(Op.ATOMIC, _home_sm(atlas, slice), Pace.BULK)
    return programs


def _home_sm(atlas: Atlas, slice: int) -> int:
    return int(atlas.map("slices", "slice_latency")[:, slice].argmin())


def _profiled(source: str, device: str) -> None:
    try:
        context = ProbeContext(open_device(device), load(source))
        context.warm_up()
        for program in hammering(context):
            context.device.run(context.buffer, [program])
    except (GemAtlasError, InconclusiveError) as error:
        sys.exit(f"{OUR_FAILURE}{error}")


if __name__ == "__main__":
    _profiled(*sys.argv[1:])

"""Derives the card's costs from the microbenchmarks of `gematlas bench`, and never from a workload."""

from typing import NamedTuple

from gematlas.atlas_data.accel_sim.export import latencies
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Source, calibrated
from gematlas.atlas_data.model.schema import WORKLOAD_COUNTED, WORKLOAD_CYCLES, Key


class Cost(NamedTuple):
    """The extra cycles of one microbenchmark over another, divided by the extra steps that it takes."""

    longer: str
    shorter: str
    steps: float

    @property
    def keys(self) -> tuple[Key[float], Key[float]]:
        return WORKLOAD_CYCLES(self.longer), WORKLOAD_CYCLES(self.shorter)

    def cycles(self, facts: Facts) -> float:
        longer, shorter = map(facts.number, self.keys)
        return max(longer - shorter, 0) / self.steps

    def cited(self, facts: Facts, default: float) -> tuple[float, Source]:
        if not facts.knows(*self.keys):
            return default, facts.fallback(f"{default:g}", *self.keys)
        return self.cycles(facts), facts.cite(*self.keys)


_ONE_WARP, _ONE_WARP_PER_SM = "grid_1x32", "grid_128x32"

BLOCK = Cost("grid_4096x32", "grid_2048x64", 2048)
MANY_BLOCKS = Cost("grid_4096x32", _ONE_WARP, 1)
RAMP = Cost(_ONE_WARP_PER_SM, _ONE_WARP, 1)
WARP = Cost("grid_128x1024", _ONE_WARP_PER_SM, 31)

ARITHMETIC = Cost("code_2048x32", _ONE_WARP, 2048)
ARITHMETIC_INTERVAL = Cost("fma_2048x1024", _ONE_WARP, 2048 * 8)
TAKEN_BRANCH = Cost("fma_2048x32", "code_2048x32", 31)
LOOP = Cost("branch_256x32", _ONE_WARP, 256)
BARRIER = Cost("barrier_256x32", _ONE_WARP, 256)
SHUFFLE = Cost("shuffle_256x32", _ONE_WARP, 256)
SHUFFLE_INTERVAL = Cost("shuffle_256x1024", _ONE_WARP, 256 * 8)
SFU = Cost("sfu_512x32", _ONE_WARP, 512)
SFU_INTERVAL = Cost("sfu_512x1024", _ONE_WARP, 512 * 8)
DIVISION = Cost("divide_128x32", _ONE_WARP, 128)
DIVISION_INTERVAL = Cost("divide_128x1024", _ONE_WARP, 128 * 8)

SLOWEST_READ = Cost("touch_4224", "touch_0", 1)
SHARED_SECTOR = Cost("all_lap_256x1024k", "all_lap_256x256k", 128 * 768 * 32)
LONE_READ = Cost("regather_64m", "regather_32m", 1 << 20)
PARTIAL_WRITE = Cost("store_32x4x128", "store_32x1x128", 3 << 15)
LONE_WRITE = Cost("store_128x4x128", "store_128x1x128", 3 << 15)
COPIED_SECTOR = Cost("copy_4m", "copy_1m", 3 << 15)
REDUCED_SECTOR = Cost("reduce_64x512k", "reduce_16x512k", 48 << 14)

LAUNCHES = (_ONE_WARP, _ONE_WARP_PER_SM)
STRAIGHT_CODE = ("straight_code_0", "straight_code_1")
JUMPING_CODE = ("jumping_code_0", "jumping_code_1", "jumping_code_2")
WAVES = ("waves_4096", "waves_8192")
CARVE_OUTS = ("carve_out_0k", "carve_out_48k")
TRACE_KEYS = {
    family(name)
    for family in (WORKLOAD_CYCLES, WORKLOAD_COUNTED)
    for name in (*LAUNCHES, *STRAIGHT_CODE, *JUMPING_CODE, *WAVES, *CARVE_OUTS)
}
"""The findings that the export reads for traces, besides those of the costs above."""

_SIMULATED_PROLOGUE_CYCLES = 45
"""The simulator takes this long for the instructions before the smallest kernel's store."""


def launch(facts: Facts) -> tuple[int, Source, *tuple[Source, ...]]:
    """Sets the launch latency so that the smallest kernel, a store from every SM, takes as long as on the
    card.
    """
    if facts.knows(smallest := WORKLOAD_CYCLES(_ONE_WARP_PER_SM)):
        own = latencies.L2.total(facts)[0] + _SIMULATED_PROLOGUE_CYCLES
        less = calibrated(f"less {own:.0f} cycles that the simulator takes for that kernel")
        return round(max(facts.number(smallest) - own, 0)), facts.cite(smallest), less
    if facts.knows(WORKLOAD_CYCLES("empty")):
        return round(facts.number(WORKLOAD_CYCLES("empty"))), facts.cite(WORKLOAD_CYCLES("empty"))
    return 0, facts.fallback("a launch is free", smallest)


def counted_launch_keys(facts: Facts) -> tuple[Key[float], ...]:
    """Returns Nsight Compute's and `bench`'s cycles of a launch, or nothing if the atlas lacks either."""
    pairs = ((WORKLOAD_COUNTED(name), WORKLOAD_CYCLES(name)) for name in (_ONE_WARP_PER_SM, "empty"))
    return next((pair for pair in pairs if facts.knows(*pair)), ())

"""What the microbenchmarks of `gematlas bench` say of the card. No workload's cycles are read here."""

from typing import NamedTuple

from gematlas.atlas_data.accel_sim.export import latencies
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Source, calibrated


def key(microbenchmark: str) -> str:
    return f"bench.{microbenchmark}.cycles"


class Cost(NamedTuple):
    """What one microbenchmark takes longer than another, for each step that it has more."""

    longer: str
    shorter: str
    steps: float

    @property
    def keys(self) -> tuple[str, str]:
        return key(self.longer), key(self.shorter)

    def cycles(self, facts: Facts) -> float:
        longer, shorter = map(facts.number, self.keys)
        return max(longer - shorter, 0) / self.steps

    def cited(self, facts: Facts, usual: float) -> tuple[float, Source]:
        if not facts.knows(*self.keys):
            return usual, facts.lacking(f"{usual:g}", *self.keys)
        return self.cycles(facts), facts.cite(*self.keys)


_ONE_WARP, _A_WARP_EACH = "grid_1x32", "grid_128x32"

BLOCK = Cost("grid_4096x32", "grid_2048x64", 2048)
MANY_BLOCKS = Cost("grid_4096x32", _ONE_WARP, 1)
RAMP = Cost(_A_WARP_EACH, _ONE_WARP, 1)
WARP = Cost("grid_128x1024", _A_WARP_EACH, 31)

ARITHMETIC = Cost("code_2048x32", _ONE_WARP, 2048)
TAKEN_BRANCH = Cost("fma_2048x32", "code_2048x32", 31)
LOOP = Cost("branch_256x32", _ONE_WARP, 256)
BARRIER = Cost("barrier_256x32", _ONE_WARP, 256)
SHUFFLE = Cost("shuffle_256x32", _ONE_WARP, 256)
DIVISION = Cost("divide_128x32", _ONE_WARP, 128)
DIVISION_INTERVAL = Cost("divide_128x1024", _ONE_WARP, 128 * 8)

SLOWEST_READ = Cost("touch_4224", "touch_0", 1)
SHARED_SECTOR = Cost("all_lap_256x1024k", "all_lap_256x256k", 128 * 768 * 32)
LONE_READ = Cost("regather_64m", "regather_32m", 1 << 20)
PARTIAL_WRITE = Cost("store_32x4x128", "store_32x1x128", 3 << 15)
LONE_WRITE = Cost("store_128x4x128", "store_128x1x128", 3 << 15)
COPIED_SECTOR = Cost("copy_4m", "copy_1m", 3 << 15)

_BEFORE_THE_STORE = 45
"""The simulator's cycles for the few instructions of that kernel."""


def launch(facts: Facts) -> tuple[int, Source, *tuple[Source, ...]]:
    """Such that the least of kernels, a store from every SM, takes as long as on the card."""
    if facts.knows(least := key(_A_WARP_EACH)):
        own = latencies.L2.total(facts)[0] + _BEFORE_THE_STORE
        less = calibrated(f"less {own:.0f} cycles that the simulator takes for that kernel")
        return round(max(facts.number(least) - own, 0)), facts.cite(least), less
    if facts.knows(key("empty")):
        return round(facts.number(key("empty"))), facts.cite(key("empty"))
    return 0, facts.lacking("a launch is free", least)

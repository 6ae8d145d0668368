"""The latencies and issue intervals of SASS instructions, from `gematlas bench` or else assumed."""

from typing import NamedTuple

from gematlas.atlas_data.accel_sim.export import bench_costs
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Source
from gematlas.atlas_data.model.schema import PIPELINE_INTERVAL, PIPELINE_LATENCY, Key

_ASSUMED = {
    "alu": (4, 2),
    "imad": (4, 2),
    "imad_wide": (6, 4),
    "mixed": (10, 0),
    "fp16": (6, 2),
    "bf16": (6, 2),
    "mufu": (18, 8),
    "convert": (18, 8),
    "pack": (6, 2),
    "int_to_float": (6, 2),
    "guard": (17, 0),
    "shuffle": (24, 4),
    "vote": (18, 4),
    "redux": (34, 8),
    "uniform": (8, 0),
    "ldc": (28, 8),
    "uldc": (7, 0),
    "lds_32": (23, 4),
    "lds_64": (24, 8),
    "lds_128": (29, 16),
    "lds_128_broadcast": (25, 8),
    "ldsm": (29, 16),
    "atoms": (28, 4),
    "atoms_conflict": (0, 128),
    "branch": (22, 0),
    "jump": (28, 0),
    "reconverge": (40, 0),
    "special": (54, 0),
    "barrier": (15, 11),
    "fence": (500, 0),
    "mma": (32, 16),
    "wgmma_16": (80, 20),
    "wgmma_64": (100, 32),
    "wgmma_128": (128, 64),
}
"""A step's latency and interval where the atlas has none. A 0 is never timed or asked for."""
_ASSUMED_BY_CAPABILITY = {
    (8, 0): {"mma": (32, 8), "fp16": (6, 1)},
    (9, 0): {"mma": (32, 6), "fp16": (6, 1), "bf16": (6, 1), "fp64": (8, 2)},
}
"""These follow the cards' peak rates. Hopper reaches its tensor peak, an interval of 4, only with wgmma."""
_WHOLE_KERNELS = {
    PIPELINE_LATENCY("fp32"): bench_costs.ARITHMETIC,
    PIPELINE_LATENCY("mufu"): bench_costs.SFU,
    PIPELINE_INTERVAL("mufu"): bench_costs.SFU_INTERVAL,
    PIPELINE_LATENCY("shuffle"): bench_costs.SHUFFLE,
    PIPELINE_INTERVAL("shuffle"): bench_costs.SHUFFLE_INTERVAL,
    PIPELINE_LATENCY("barrier"): bench_costs.BARRIER,
}
"""The microbenchmarks that give a timing less exactly, for an atlas that has only those."""


class Cycles(NamedTuple):
    """A number of cycles, with the sources of all that it was derived from."""

    value: float
    sources: tuple[Source, ...]

    def less(self, other: "Cycles", times: float = 1) -> "Cycles":
        return Cycles(self.value - times * other.value, tuple(dict.fromkeys(self.sources + other.sources)))

    def times(self, factor: float) -> "Cycles":
        return Cycles(self.value * factor, self.sources)


def latency(facts: Facts, step: str) -> Cycles:
    return _cycles(facts, PIPELINE_LATENCY(step), _assumed(facts, step)[0])


def interval(facts: Facts, step: str) -> Cycles:
    # The step `fp32` reads two operands from one register bank, which keeps it below its pipe's rate.
    if step == "fp32" and facts.knows(*bench_costs.ARITHMETIC_INTERVAL.keys):
        return _whole_cycles(facts, bench_costs.ARITHMETIC_INTERVAL)
    return _cycles(facts, PIPELINE_INTERVAL(step), _assumed(facts, step)[1])


def _assumed(facts: Facts, step: str) -> tuple[int, int]:
    own = _ASSUMED_BY_CAPABILITY.get(facts.card.compute_capability, {})
    return own.get(step) or typical_timing(facts, step)


def typical_timing(facts: Facts, step: str) -> tuple[int, int]:
    """Returns a latency and an interval that suit most recent cards. PTX mode takes these as they are."""
    capability = facts.card.compute_capability
    fast_fp64 = capability[1] == 0 and capability < (12, 0)
    by_card = {"fp32": (4, 1 if capability >= (8, 6) else 2), "fp64": (8, 4) if fast_fp64 else (64, 64)}
    return (_ASSUMED | by_card)[step]


def has_wgmma(facts: Facts) -> bool:
    return facts.card.compute_capability == (9, 0)


def wgmma_line(facts: Facts) -> Cycles:
    """Returns the interval of the HMMA lines that a wide wgmma is lowered to, one for every 8 columns."""
    return interval(facts, "wgmma_128").times(8 / 128)


def _cycles(facts: Facts, key: Key[float], default: int) -> Cycles:
    if facts.knows(key):
        return Cycles(facts.number(key), (facts.cite(key),))
    if (cost := _WHOLE_KERNELS.get(key)) and facts.knows(*cost.keys):
        return _whole_cycles(facts, cost)
    return Cycles(default, (facts.fallback(str(default), key),))


def _whole_cycles(facts: Facts, cost: bench_costs.Cost) -> Cycles:
    """Rounds away the share of the kernel's loop."""
    return Cycles(round(cost.cycles(facts)), (facts.cite(*cost.keys),))

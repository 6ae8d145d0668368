"""A made-up card's microbenchmarks, with round costs."""

from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.model.record import Record

ONE_WARP = 2000
CYCLES = {
    "grid_1x32": ONE_WARP,
    "grid_128x32": ONE_WARP + 400,
    "grid_128x1024": ONE_WARP + 400 + 31 * 3,
    "grid_2048x64": ONE_WARP + 200 + (2048 - 500) * 2,
    "grid_4096x32": ONE_WARP + 200 + (4096 - 500) * 2,
    "code_2048x32": ONE_WARP + 2048 * 4,
    "fma_2048x32": ONE_WARP + 2048 * 4 + 31 * 10,
    "branch_256x32": ONE_WARP + 256 * 30,
    "barrier_256x32": ONE_WARP + 256 * 20,
    "shuffle_256x32": ONE_WARP + 256 * 30,
    "divide_128x32": ONE_WARP + 128 * 50,
    "divide_128x1024": ONE_WARP + 1024 * 16,
    "touch_0": 3000,
    "touch_4224": 3400,
    "read_1m": 4000,
}


def benched(atlas, **cycles):
    findings = {
        f"bench.{name}.cycles": measured(value, "cycles", "Made up.", "")
        for name, value in (CYCLES | cycles).items()
    }
    return atlas.with_record(Record("bench", findings))


def unbenched(atlas):
    """Leaves out the `dram` probe too, whose findings take the place of a microbenchmark."""
    kept = {name: each for name, each in atlas.records.items() if name not in ("bench", "pipelines", "dram")}
    return type(atlas)(atlas.card, kept)


PIPELINES = {
    "alu": (5, 2),
    "imad": (6, 3),
    "mixed": (13, None),
    "fp32": (7, 1),
    "fp64": (12, 4),
    "mufu": (21, 8),
    "convert": (26, 16),
    "guard": (22, None),
    "shuffle": (30, 4),
    "uniform": (9, None),
    "uldc": (8, None),
    "ldc": (28, 8),
    "lds_32": (23, 4),
    "lds_128": (44, 16),
    "lds_128_broadcast": (40, 8),
    "atoms": (48, 8),
    "atoms_conflict": (None, 8 + 31 * 4),
    "branch": (28, 9),
    "jump": (40, 12),
    "barrier": (20, 20),
    "fence": (300, None),
    "mma": (24, 7),
    "wgmma_16": (90, 18),
    "wgmma_64": (100, 24),
    "wgmma_128": (130, 48),
}
"""The latency and the interval of some steps."""


def with_pipelines(atlas, **changes):
    findings = {
        f"pipeline.{step}.{kind}": measured(cycles, "cycles", "Made up.", "")
        for step, timing in (PIPELINES | changes).items()
        for kind, cycles in zip(("latency", "interval"), timing, strict=True)
        if cycles
    }
    return atlas.with_record(Record("pipelines", findings))


def counted(atlas, **cycles):
    """Adds Nsight Compute's cycles to a benched atlas."""
    findings = {
        f"bench.{name}.counted": measured(value, "cycles", "Made up.", "") for name, value in cycles.items()
    }
    return atlas.with_record(Record("bench", {**atlas.records["bench"].findings, **findings}))

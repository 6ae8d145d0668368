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
    kept = {name: each for name, each in atlas.records.items() if name not in ("bench", "dram")}
    return type(atlas)(atlas.card, kept)

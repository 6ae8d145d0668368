"""The twin's DRAM: banks that open one row at a time, and that are refreshed at regular times."""

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.dram import bank_function
from gematlas.engine.devices.cold_pairs import PAUSE_STEP_CYCLES, PairJob, PairTimes
from gematlas.engine.devices.twin.blueprint import Blueprint, DramBlueprint, Ints

_DISCARD_CYCLES = 700
"""The time between two timings, in which the lines are discarded."""
_OUTLIER_CYCLES = 400
_GOLDEN_RATIO = 0.6180339887
"""Steps of this share of the period spread the banks' refreshes evenly over it."""


def dram_of(atlas: Atlas) -> DramBlueprint | None:
    """Returns the atlas's DRAM, if its banks and rows are known. Without a known refresh, there is none."""
    function = bank_function(atlas)
    if function is None or function.row_shift is None or not atlas.knows(schema.DRAM_ROW_CONFLICT):
        return None
    refresh = (schema.DRAM_REFRESH_PERIOD, schema.DRAM_REFRESH_LENGTH)
    nanoseconds = [atlas.value(key) for key in refresh] if atlas.knows(*refresh) else []
    return DramBlueprint(function.banks, function.rows, atlas.value(schema.DRAM_ROW_CONFLICT), *nanoseconds)


def time_pairs(
    blueprint: Blueprint, job: PairJob, addresses: Ints, repeats: int, rng: np.random.Generator
) -> PairTimes:
    """Times a job whose pairs have these physical addresses."""
    dram, latencies, noise, mhz = (
        blueprint.dram,
        blueprint.latencies,
        blueprint.noise,
        blueprint.card.sm_clock_mhz,
    )
    assert dram is not None
    slices, banks, rows = (
        np.reshape(place(addresses.ravel()), (-1, 2)).T for place in (blueprint.l2.route, dram.bank, dram.row)
    )
    near = blueprint.l2.slice_partition == blueprint.sm_partition[job.sm]
    far_miss = latencies.atomic[job.sm] + latencies.far_load_extra + latencies.far_miss_extra
    misses = np.where(near, latencies.load[job.sm] + latencies.near_miss_extra, far_miss)
    conflicts = (slices[0] == slices[1]) & (banks[0] == banks[1]) & (rows[0] != rows[1])
    means = misses[slices].max(axis=0) + dram.conflict_cycles * conflicts
    cycles = means[:, None] + noise.cycles * rng.standard_normal((len(means), repeats), np.float32)
    cycles += _OUTLIER_CYCLES * (rng.random(cycles.shape, np.float32) < noise.outliers)
    gaps = cycles + _DISCARD_CYCLES + PAUSE_STEP_CYCLES * np.reshape(job.pauses, (-1, 1))
    starts = np.cumsum(gaps).reshape(gaps.shape) - cycles
    if dram.refresh_period_ns:
        period, length = dram.refresh_period_ns * mhz / 1000, dram.refresh_ns * mhz / 1000
        phases = (_GOLDEN_RATIO * (banks + 1000.0 * slices) + rng.random())[:, :, None]
        since = starts / period + phases
        cycles += np.maximum(length - period * (since - np.floor(since)).min(axis=0), 0)
    return PairTimes(np.rint(cycles).astype(np.uint16), np.rint(starts - starts[0, 0]).astype(np.int64), mhz)

"""Launches kernels/cold_pairs.cu."""

from collections.abc import Sequence

import numpy as np

from gematlas.engine.devices.cold_pairs import PairJob, PairTimes
from gematlas.engine.devices.cuda.launcher import Launcher, upload, zeros
from gematlas.engine.devices.device import Buffer


def time_pairs(launcher: Launcher, buffer: Buffer, jobs: Sequence[PairJob], repeats: int) -> list[PairTimes]:
    card, counts = launcher.card, [len(job.pairs) for job in jobs]
    ends, bounds = np.cumsum(counts), np.zeros((card.sms, 2), np.int64)
    bounds[[job.sm for job in jobs]] = np.stack([ends - counts, ends], axis=1)
    pauses = np.concatenate([np.broadcast_to(job.pauses, len(job.pairs)) for job in jobs])
    with launcher.active():
        tables = (
            upload(bounds, np.uint32),
            upload(np.concatenate([job.pairs for job in jobs]), np.uint64),
            upload(pauses, np.uint32),
        )
        latencies, clocks = (zeros((len(pauses), repeats), kind) for kind in (np.uint16, np.uint32))
        nanoseconds = zeros(card.sms, np.uint32)
        with launcher.controls(1) as (control,):
            outputs = (latencies, clocks, nanoseconds)
            arguments = (control, np.uint64(buffer.address), *tables, np.uint32(repeats), *outputs)
            launcher.kernel("cold_pairs").launch(card.sms, 1, arguments, card.shared_bytes_per_block)
        latencies, clocks, nanoseconds = (output.get() for output in outputs)
    times = []
    for job, (first, stop) in zip(jobs, bounds[[job.sm for job in jobs]], strict=True):
        # The clock's low word wraps round, but a launch is too short for it to do so twice.
        starts = (clocks[first:stop] - clocks[first, 0]).astype(np.int64)
        cycles = int(starts[-1, -1]) + int(latencies[stop - 1, -1])
        times.append(
            PairTimes(latencies[first:stop], starts, 1000 * cycles / max(int(nanoseconds[job.sm]), 1))
        )
    return times

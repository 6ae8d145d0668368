"""Tests a set-index function by timing the conflicts that it predicts in live memory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.frames import Frames, physical_addresses
from gematlas.atlas_data.cache.set_index import SetIndex
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.device import Buffer
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.sets.conflicts import time_conflicts
from gematlas.engine.probes.l2.sets.sorting import LINES_PER_CAPACITY, whole_lines
from gematlas.engine.probes.l2.sets.tester import calibrated

Numbers = NDArray[np.int64]

_MIN_PAGES = 32
"""Even a small L2 is tested on this many pages, so that several address bits above the page vary."""


def with_buffer(context: ProbeContext, buffer: Buffer) -> ProbeContext:
    """Returns a context for the same device and atlas, with another buffer."""
    other = ProbeContext(context.device, context.atlas, context.rng, context.progress)
    other.buffer = buffer
    return other


def pages_to_fill_sets(context: ProbeContext) -> int:
    """Returns how many pages hold several times as many lines of each set as it has ways."""
    return max(_MIN_PAGES, (LINES_PER_CAPACITY + 1) * context.device.card.l2_bytes // PAGE)


def lines_of_pages(pages: Numbers) -> Lines:
    return (PAGE * pages[:, None] + np.arange(0, PAGE, LINE)).ravel()


def time_predictions(
    context: ProbeContext,
    frames: Frames,
    index: SetIndex,
    page_frames: Numbers,
    slices: Sequence[int],
    trials: int,
) -> NDArray[np.int16]:
    """Runs `time_conflicts` in these slices, on random pages whose frames are known."""
    known, wanted = np.flatnonzero(page_frames >= 0), pages_to_fill_sets(context)
    if len(known) < wanted:
        raise InconclusiveError(
            f"the tests need the physical addresses of {wanted} pages, and only {len(known)} are known"
        )
    pages = np.sort(context.rng.choice(known, wanted, replace=False))
    offsets = lines_of_pages(pages)
    predicted_slices = frames.pages(page_frames[pages]).slices(np.arange(len(offsets)) * LINE)
    order = np.argsort(predicted_slices, kind="stable")
    starts = np.searchsorted(predicted_slices[order], np.arange(max(slices) + 2))
    timed: list[NDArray[np.int16]] = []
    for slice_ in slices:
        context.progress(
            0.6 + 0.4 * len(timed) / len(slices), f"testing predicted conflicts in slice {slice_}"
        )
        tester = calibrated(context, slice_, offsets[order[starts[slice_] : starts[slice_ + 1]]])
        lines = whole_lines(context.atlas, tester.lines)
        sets = index.sets(physical_addresses(page_frames, lines))
        timed.append(time_conflicts(tester, lines, sets, -(-trials // len(slices))))
    return np.concatenate(timed, axis=1)

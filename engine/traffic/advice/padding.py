"""Pads the rows of one array of a traced kernel."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gematlas.atlas_data.traces.kernel import Allocation, Kernel, Numbers, Requests, RequestSource
from gematlas.atlas_data.util.units import LINE, PAGE, format_bytes
from gematlas.engine.traffic.advice.change import Change, Variant
from gematlas.engine.traffic.advice.sampling import first_loads
from gematlas.engine.traffic.patterns.pattern import Symptom
from gematlas.engine.traffic.results import Traffic

_PADDINGS = (LINE, 2 * LINE, 3 * LINE, 8 * LINE)
"""A trace records lines, so it can only be moved by whole ones."""
_SAMPLED_REQUESTS = 256


def padding_changes(kernel: Kernel, traffic: Traffic) -> list[Change]:
    """Pads the array with the most conflict misses, if it has rows."""
    shares = [share for share in traffic.by_allocation if share.index >= 0]
    if not shares:
        return []
    worst = max(shares, key=lambda s: (s.causes.conflict_bytes, s.l2_read_bytes + s.l2_write_bytes))
    array = kernel.allocations[worst.index]
    pitch = array.pitch or _usual_stride(kernel, array)
    if pitch % LINE or not LINE < pitch < array.size:
        return []
    variants = [
        Variant(
            str(pad),
            f"Leave {format_bytes(pad)} of padding after each row of {format_bytes(pitch)} in {array.name}.",
            partial(_padded, kernel, array, pitch, pad),
        )
        for pad in _PADDINGS
    ]
    return [Change("pad", "Padding", (Variant("0", "", lambda: kernel), *variants), 0, Symptom.UNEVEN_LOAD)]


def _usual_stride(kernel: Kernel, array: Allocation) -> int:
    """Returns the most frequent distance between successive loads that skip lines, or 0."""
    _, lines = next(first_loads(kernel, _SAMPLED_REQUESTS))
    steps = np.abs(np.diff(lines[array.holds(lines)]))
    strides, counts = np.unique(steps[steps > 1], return_counts=True)
    return int(strides[counts.argmax()]) * LINE if len(counts) and 2 * counts.max() > counts.sum() else 0


@dataclass(frozen=True, eq=False)
class _Padded:
    source: RequestSource
    array: Allocation
    shift: int
    pitch: int
    pad: int

    def read(self, blocks: Numbers, starts: Numbers, stops: Numbers) -> Requests:
        requests = self.source.read(blocks, starts, stops)
        rows = (requests.line * LINE - self.array.start) // self.pitch
        moved = self.array.holds(requests.line) * ((self.shift + rows * self.pad) // LINE)
        return requests._replace(line=requests.line + moved)


def _padded(kernel: Kernel, array: Allocation, pitch: int, pad: int) -> Kernel:
    """The array grows, so it moves behind all others, to pages whose places are not known."""
    last = kernel.allocations[-1]
    shift = ((last.start + last.size - array.start) // PAGE + 2) * PAGE
    grown = Allocation(array.name, array.start + shift, -(-array.size // pitch) * (pitch + pad), pitch + pad)
    return replace(
        kernel,
        allocations=(*(each for each in kernel.allocations if each is not array), grown),
        source=_Padded(kernel.source, array, shift, pitch, pad),
    )

"""The `copy_sets` probe: the number of the far set that holds a copy, in terms of the set index.

A far SM makes copies of lines whose sets are known. For each bit of a set's number, one flood fills the far
slice's sets that have the bit, and another those that lack it. The floods that evict a copy spell its set.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.probes.l2.policy.copies import copy_tester, traced_slices
from gematlas.engine.probes.l2.sets.eviction_sets import strategy
from gematlas.engine.probes.l2.sets.predictions import with_buffer
from gematlas.engine.probes.l2.sets.tester import SliceTester
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

Numbers = NDArray[np.int64]

_MIN_TRACED = 0.9
"""The share of copies whose set the floods must show. One stray eviction in all its floods spoils a copy."""
_PAGES = 256
"""A contiguous run of this many pages shows its physical address."""


@dataclass(frozen=True)
class Settings:
    slices: int = parameter(6, 1, 64, "Home slices to trace copies from")
    lines: int = parameter(96, 4, 1024, "Lines of each slice, all in different sets")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    copy_slice, count = context.atlas.map(schema.COPY_SLICE), context.atlas.value(schema.L2_SETS)
    if context.buffer.size < _PAGES * PAGE:
        context = with_buffer(context, context.device.allocate(_PAGES * PAGE))
    frames = context.atlas.l2.sets.page_frames(buffer_pages(context))
    homes = context.rng.permutation(traced_slices(copy_slice))[: settings.slices]
    home_sets, cycles, thresholds = [], [], []
    for done, slice_ in enumerate(homes):
        context.progress(done / len(homes), f"tracing copies from slice {slice_}")
        home, far = SliceTester.of(context, slice_), SliceTester.of(context, copy_slice[slice_])
        home_sets.append(context.rng.permutation(count)[: settings.lines])
        victims = _lines_by_set(home, frames, 1)[home_sets[-1], 0]
        eviction_sets, numbers = _lines_by_set(far, frames, strategy(far).ways), np.arange(count)
        floods = [
            _flood(far, victims, eviction_sets[numbers >> bit & 1 == value].ravel())
            for bit in range(max(count - 1, 1).bit_length())
            for value in (0, 1)
        ]
        cycles.append(np.reshape(context.device.run(context.buffer, floods), (-1, 2, len(victims))))
        thresholds.append(copy_tester(far, victims, home.sm).threshold)
    return {
        "slices": Array(homes, ("slice",), "", "The home slices"),
        "home_sets": Array(np.array(home_sets, np.int16), ("slice", "line"), "", "Each line's set at home"),
        "cycles": Array(
            np.array(cycles),
            ("slice", "bit", "value", "line"),
            "cycles",
            "Latency of a far load after a flood of the far sets whose number has this value in this bit",
        ),
        "threshold": Array(np.array(thresholds), ("slice",), "cycles", "A slower load has found no copy"),
    }


def _flood(far: SliceTester, victims: Numbers, eviction_sets: Numbers) -> Program:
    passes, touches = strategy(far).traversal
    program = Program(np.repeat(victims, touches)).over(Op.LOAD, far.sm, Pace.SERIAL)
    for _ in range(passes):
        program.then(
            Op.LOAD, far.sm, Pace.BULK, np.repeat(far.context.rng.permutation(eviction_sets), touches)
        )
    # The victims are timed one at a time, because a hit on a copy would wait behind a load that crosses over.
    return program.then(Op.LOAD, far.sm, Pace.TIMED, victims)


def _lines_by_set(tester: SliceTester, frames: Numbers, each: int) -> Numbers:
    """Returns, as set × line, the offsets of `each` lines of every set of the slice."""
    atlas = tester.context.atlas
    sets = atlas.l2.sets.predict(frames, tester.lines)
    lines, sizes = (
        tester.lines[sets >= 0],
        np.bincount(sets[sets >= 0], minlength=atlas.value(schema.L2_SETS)),
    )
    if sizes.min() < each:
        raise InconclusiveError("too few pages show their physical address; the full preset may place more")
    ordered = lines[np.argsort(sets[sets >= 0], kind="stable")]
    return np.asarray(ordered[(np.cumsum(sizes) - sizes)[:, None] + np.arange(each)])


def infer(evidence: Evidence, known: Atlas) -> Result:
    evicted = evidence["cycles"] > evidence["threshold"][:, None, None, None]
    traced = (evicted[:, :, 0] != evicted[:, :, 1]).all(axis=1)
    if traced.mean() < _MIN_TRACED:
        raise InconclusiveError(f"the floods name a set for only {traced.mean():.0%} of the copies")
    numbers = (evicted[:, :, 1] << np.arange(evicted.shape[1])[:, None]).sum(axis=1)
    method = (
        f"The far sets of {traced.sum()} copies were found by flooding, and compared with their home sets."
    )
    same = 100 * (numbers == evidence["home_sets"])[traced].mean()
    return Result(
        schema.L2_COPY_SAME_SET.measured(same, method, "cycles"),
        schema.COPY_SET.of(np.where(traced, numbers, -1).astype(np.int16)),
    )


PROBE = Probe(
    name="copy_sets",
    title="Sets of copies",
    summary="The number of the far set in which a line's copy lands.",
    needs=(schema.L2_COPY_SLICES, schema.L2_SET_INDEX, schema.L2_SETS, schema.L2_SLICE_HASH),
    finds=(schema.L2_COPY_SAME_SET,),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.5, twin=0.6),
    finds_placement=True,
)

"""The number of the set in which a copy lands, in terms of the set-index function.

A far SM makes copies of lines whose sets are known. For each bit of a set's number, one flood fills the far
slice's sets that have the bit, and another those that lack it. The floods that evict a copy spell its set.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, parameter
from gematlas.engine.probes.l2.policy.copies import copy_tester, traced_slices
from gematlas.engine.probes.l2.sets.eviction_sets import SliceTester, grip
from gematlas.engine.probes.l2.sets.predictions import with_buffer
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

Numbers = NDArray[np.int64]

_KEY = "l2.copy.same_set"
_ALL_BUT_NOISE = 0.9
_PAGES = 256
"""A run this long shows its physical address."""


@dataclass(frozen=True)
class Settings:
    slices: int = parameter(6, 1, 64, "Home slices to trace copies from")
    lines: int = parameter(96, 4, 1024, "Lines of each, all in different sets")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    copy_slice, count = context.atlas.map("coherence", "copy_slice"), context.atlas.value("l2.sets")
    if context.buffer.size < _PAGES * PAGE:
        context = with_buffer(context, context.device.allocate(_PAGES * PAGE))
    frames = context.atlas.l2.sets.page_frames(buffer_pages(context))
    homes = context.rng.permutation(traced_slices(copy_slice))[: settings.slices]
    home_sets, cycles, thresholds = [], [], []
    for done, slice_ in enumerate(homes):
        context.progress(done / len(homes), f"tracing copies from slice {slice_}")
        home, far = SliceTester.of(context, slice_), SliceTester.of(context, copy_slice[slice_])
        home_sets.append(context.rng.permutation(count)[: settings.lines])
        victims = _by_set(home, frames, 1)[home_sets[-1], 0]
        fillers, numbers = _by_set(far, frames, grip(far).ways), np.arange(count)
        floods = [
            _flood(far, victims, fillers[numbers >> bit & 1 == value].ravel())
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
            "A far read, after a flood of the far sets whose number has this value in this bit",
        ),
        "threshold": Array(np.array(thresholds), ("slice",), "cycles", "A slower read has found no copy"),
    }


def _flood(far: SliceTester, victims: Numbers, fillers: Numbers) -> Program:
    passes, touches = grip(far).traversal
    program = Program(np.repeat(victims, touches)).over(Op.LOAD, far.sm, Pace.SERIAL)
    for _ in range(passes):
        program.then(Op.LOAD, far.sm, Pace.BULK, np.repeat(far.context.rng.permutation(fillers), touches))
    # One at a time: a hit on a copy would wait for a read ahead of it that has to cross over.
    return program.then(Op.LOAD, far.sm, Pace.TIMED, victims)


def _by_set(tester: SliceTester, frames: Numbers, each: int) -> Numbers:
    """Set × line: offsets of this many lines of every set of the slice."""
    atlas = tester.context.atlas
    sets = atlas.l2.sets.predict(frames, tester.lines)
    lines, sizes = tester.lines[sets >= 0], np.bincount(sets[sets >= 0], minlength=atlas.value("l2.sets"))
    if sizes.min() < each:
        raise InconclusiveError("too few pages show their physical address; the full preset may place more")
    ordered = lines[np.argsort(sets[sets >= 0], kind="stable")]
    return np.asarray(ordered[(np.cumsum(sizes) - sizes)[:, None] + np.arange(each)])


def infer(evidence: Evidence, known: Atlas) -> Result:
    gone = evidence["cycles"] > evidence["threshold"][:, None, None, None]
    spelt = (gone[:, :, 0] != gone[:, :, 1]).all(axis=1)
    if spelt.mean() < _ALL_BUT_NOISE:
        raise InconclusiveError(f"the floods name a set for only {spelt.mean():.0%} of the copies")
    numbers = (gone[:, :, 1] << np.arange(gone.shape[1])[:, None]).sum(axis=1)
    method = f"Of {spelt.sum()} copies traced, those in the far set that has the number of their home set."
    same = 100 * (numbers == evidence["home_sets"])[spelt].mean()
    about = "The set of the copy of each line in home_sets; -1 unknown"
    return Result(
        {_KEY: measured(same, "%", method, "cycles")},
        {"copy_set": Array(np.where(spelt, numbers, -1).astype(np.int16), ("slice", "line"), "", about)},
    )


PROBE = Probe(
    name="copy_sets",
    title="Sets of copies",
    summary="The number of the far set in which a line's copy lands.",
    needs=("l2.copy.slices", "l2.set_index", "l2.sets", "l2.slice_hash"),
    finds=(_KEY,),
    settings=Settings,
    measure=measure,
    infer=infer,
)

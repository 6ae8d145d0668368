"""The `dram` probe: the banks behind an L2 slice, their rows, and their refresh.

Two lines of one slice are discarded from L2 and then loaded at once. DRAM serves them side by side, unless
they lie in two rows of one bank. These row conflicts sort lines into banks, which counts the banks. The bank
function is fitted to that map, over the slice-local address that the set index found, and is scored on fresh
pairs in all slices. Refresh shows as a regular delay of lone loads.
"""

from dataclasses import dataclass, replace

import numpy as np

from gematlas.atlas_data.cache.bank_function import BankFunction
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.dram import bank_function_maps
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, PAGE, format_bytes
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import (
    Evidence,
    Probe,
    Result,
    Seconds,
    declared_findings,
    optional_part,
    parameter,
)
from gematlas.engine.measure.samples import estimate
from gematlas.engine.probes.dram import refresh
from gematlas.engine.probes.dram.allocation import Allocation, allocate
from gematlas.engine.probes.dram.bank_map import BankMap, read_bank_map, time_bases
from gematlas.engine.probes.dram.checks import CHECKS
from gematlas.engine.probes.dram.pair_timer import Numbers, PairTimer
from gematlas.engine.probes.dram.predictions import (
    MIN_AGREEMENT,
    MIN_PAGES,
    PairTester,
    TimedPairs,
    conflict_limits,
    fit_rows,
    score_banks,
)
from gematlas.engine.probes.l2.sets.set_fit import SortedLines, agreement, fit_set_index, fit_with_local
from gematlas.engine.probes.l2.sets.set_index import restrict_frames, varied_slices

_SPARE_LINES = 1.5
"""This many times the wanted lines are drawn, so that every slice gets enough."""


@dataclass(frozen=True)
class Settings:
    slices: int = parameter(6, 2, 16, "Slices whose lines are sorted into banks, or half of all if fewer")
    lines: int = parameter(1536, 256, 8192, "Lines to sort in each of them; each bank needs 10")
    trials: int = parameter(5000, 100, 100_000, "Fresh tests of conflicts, and as many of non-conflicts")
    loads: int = parameter(6000, 1000, 100_000, "Lone loads in each series that shows refresh")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    if not context.device.supports(Op.DISCARD):
        raise UnsupportedError("this card has no discard instruction")
    context.progress(0.0, "finding the physical address")
    allocation, order = allocate(context), varied_slices(context)
    timer = PairTimer(allocation.context)
    slices = np.array(order[: max(2, min(settings.slices, len(order) // 2))])
    lines = _draw_lines(allocation, slices, settings.lines)
    bases, cycles = time_bases(timer, slices, lines)
    frames, per_line = allocation.page_frames[lines // PAGE], ("slice", "line")
    evidence = {
        "slice": Array(slices, ("slice",), "slice", "The slices whose lines were sorted into banks"),
        "line": Array(lines // LINE, per_line, f"{LINE} B", "Offset in the allocation"),
        "frame": Array(frames.astype(np.int32), per_line, "page", "The physical page of each line, or -1"),
        "base": Array(bases, ("slice", "base"), "line", "The line that served as each base, or -1"),
        "pairs": Array(
            cycles, ("slice", "base", "line"), "cycles", "Both loads of a base and a line; 0 is not timed"
        ),
    }
    context.progress(0.7, "timing refresh")
    evidence |= refresh.time_series(timer, slices, lines[:, 0], settings.loads)
    with optional_part(evidence):
        context.progress(0.8, "testing predicted row conflicts")
        evidence |= _time_predictions(timer, allocation, evidence, settings.trials)
    return evidence


def _draw_lines(allocation: Allocation, slices: Numbers, count: int) -> Numbers:
    """Returns slice × line offsets, drawn from all pages whose slices are known."""
    context, pages = allocation.context, np.flatnonzero(allocation.pages.keys >= 0)
    total, lines_per_page = len(pages) * PAGE // LINE, PAGE // LINE
    wanted = int(_SPARE_LINES * count * context.atlas.value(schema.L2_SLICES))
    page, line = np.divmod(context.rng.choice(total, min(wanted, total), replace=False), lines_per_page)
    offsets = pages[page] * PAGE + line * LINE
    homes = allocation.pages.slices(offsets)
    own = [offsets[homes == slice_][:count] for slice_ in slices]
    if (fewest := min(map(len, own))) < count // 2:
        raise InconclusiveError(f"only {fewest} lines of a slice could be found")
    return np.stack([lines[:fewest] for lines in own])


def _time_predictions(
    timer: PairTimer, allocation: Allocation, evidence: dict[str, Array], trials: int
) -> dict[str, Array]:
    atlas, arrays = timer.context.atlas, {name: array.data for name, array in evidence.items()}
    function = _fit(arrays, read_bank_map(arrays["base"], arrays["pairs"]), atlas)
    assert atlas.l2.sets.frames is not None
    fresh = np.where(allocation.pages.keys < 0, allocation.page_frames, -1)
    # The pages of the fit are left out, unless the allocation has too few others.
    usable = fresh if (fresh >= 0).sum() >= MIN_PAGES else allocation.page_frames
    tester = PairTester(timer, atlas.l2.sets.frames, function, usable)
    distant = tester.distant_pairs(trials)
    near = replace(tester, page_frames=allocation.page_frames).neighbouring_pairs()
    return _stored("distant", distant) | _stored("near", near)


def _stored(name: str, pairs: TimedPairs) -> dict[str, Array]:
    lines = pairs.addresses // LINE
    return {
        f"{name}_line": Array(
            lines, ("pair", "line"), f"{LINE} B", f"Physical addresses of the {name} pairs"
        ),
        f"{name}_slice": Array(pairs.slices, ("pair",), "slice", f"The slice of each {name} pair"),
        name: Array(pairs.cycles, ("pair",), "cycles", f"Both loads of a fresh pair of {name} lines"),
    }


def _read(name: str, evidence: Evidence) -> TimedPairs:
    if name not in evidence:
        raise InconclusiveError(str(evidence.get("obstacle", "it was not tested on fresh pairs")))
    return TimedPairs(evidence[f"{name}_line"] * LINE, evidence[f"{name}_slice"], evidence[name])


def _fit(evidence: Evidence, bank_map: BankMap, known: Atlas) -> BankFunction:
    """Fits the bank function, without its rows, to the measured map."""
    set_index, frames, (count, _) = known.l2.sets.index, known.l2.sets.frames, bank_map.bank_count()
    if set_index is None or frames is None:
        raise InconclusiveError(f"it needs the slice-local address from {schema.L2_SET_INDEX}")
    rows, columns = np.nonzero((bank_map.banks >= 0) & (evidence["frame"] >= 0))
    if not len(rows):
        raise InconclusiveError("the allocation has no contiguous run where physical addresses are known")
    addresses = evidence["frame"].astype(np.int64) * PAGE + evidence["line"] * LINE % PAGE
    lines = SortedLines(addresses[rows, columns], evidence["slice"][rows], bank_map.banks[rows, columns])
    index = fit_with_local(set_index.local, lines, count)
    if index.count != count:
        # The set index may do without the division that picks the slice, while the banks follow it.
        index = fit_set_index(frames, lines, count)
    if index.count != count or agreement(index.sets(lines.addresses), lines) < MIN_AGREEMENT:
        how_many = f"only {index.count}" if 1 < index.count < count else "none"
        raise InconclusiveError(
            f"XORs and a remainder of the slice-local address tell {how_many} of the {count} banks apart"
        )
    return BankFunction(index, restrict_frames(frames, index, lines, known.card.memory_bytes).known)


def infer(evidence: Evidence, known: Atlas) -> Result:
    result = Result({})
    of_banks = (schema.DRAM_BANKS, schema.DRAM_ROW_CONFLICT, schema.DRAM_BANK_FUNCTION, schema.DRAM_ROW_BYTES)
    with result.attempt(*of_banks, evidence="pairs"):
        bank_map = read_bank_map(evidence["base"], evidence["pairs"])
        cost = estimate(bank_map.conflict_cycles)
        method = "Two loads at once from two rows of one bank, less the median of other pairs of the slice."
        result.add(
            schema.DRAM_ROW_CONFLICT.measured(
                round(cost.mean, 1), method, "pairs", uncertainty=round(cost.spread, 1)
            )
        )
        result.maps.update(_measured_map(evidence, bank_map))
        with result.attempt(schema.DRAM_BANKS, evidence="pairs"):
            count, agreeing = bank_map.bank_count()
            slices = f"{agreeing} of {len(bank_map.banks)} slices"
            method = f"The lines fall into this many groups that conflict with each other, in {slices}."
            result.add(schema.DRAM_BANKS.inferred(count, method, "pairs"))
        with result.attempt(schema.DRAM_BANK_FUNCTION, schema.DRAM_ROW_BYTES, evidence="pairs"):
            _infer_function(evidence, _fit(evidence, bank_map, known), cost.mean, result)
    with result.attempt(*refresh.KEYS, evidence="lone_loads"):
        result.add(refresh.infer_refresh(evidence))
    return result


def _measured_map(evidence: Evidence, bank_map: BankMap) -> dict[str, Array]:
    slices = np.repeat(evidence["slice"], bank_map.banks.shape[1]).astype(np.int16)
    return (
        schema.DRAM_LINE.of(evidence["line"].ravel())
        | schema.DRAM_LINE_FRAME.of(evidence["frame"].ravel())
        | schema.DRAM_LINE_SLICE.of(slices)
        | schema.DRAM_LINE_BANK.of(bank_map.banks.ravel())
    )


def _infer_function(evidence: Evidence, function: BankFunction, cost: float, result: Result) -> None:
    distant = _read("distant", evidence)
    limits = conflict_limits(function, distant, cost)
    score = score_banks(function, distant, limits)
    if score.worse < MIN_AGREEMENT:
        raise InconclusiveError(f"the best closed form predicts only {score}")
    method = (
        "It is fitted to the banks of a few slices, and scored on fresh pairs in all. "
        f"It holds for {format_bytes(len(function.frames) * PAGE)} of physical memory."
    )
    result.add(schema.DRAM_BANK_FUNCTION.inferred(function.formula(), method, "distant", **score.trust))
    for key, tests in zip((schema.DRAM_BANK_CONFLICTS, schema.DRAM_BANK_NON_CONFLICTS), score, strict=True):
        method, trust = (
            "The fit used none of these pairs.",
            {"agreement": tests.share, "held_out": tests.total},
        )
        result.add(key.measured(round(100 * tests.share, 3), method, "distant", **trust))
    with result.attempt(schema.DRAM_ROW_BYTES, evidence="near"):
        rows = fit_rows(function, _read("near", evidence), limits, evidence["slice"])
        function = rows.function
        method = (
            "The neighbouring lines of a bank that do not conflict with each other. "
            f"They share q >> {function.row_shift}, which is fitted in a few slices and scored in the others."
        )
        result.add(schema.DRAM_ROW_BYTES.inferred(rows.bytes, method, "near", **rows.score.trust))
    result.maps.update(bank_function_maps(function))


PROBE = Probe(
    name="dram",
    title="DRAM",
    summary="The banks behind a slice, their rows and refresh, and the function that picks the bank.",
    needs=(schema.L2_SLICES, schema.L2_SLICE_HASH),
    uses=(schema.L2_SET_INDEX,),
    finds=declared_findings("dram"),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.5, twin=1.2),
    checks=CHECKS,
    finds_placement=True,
)

"""Paths recovered from made-up events, against the instructions that made them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gematlas.atlas_data.traces import open_trace
from gematlas.atlas_data.traces.format import TraceError
from gematlas.atlas_data.traces.instructions.model import ALL_LANES
from gematlas.atlas_data.traces.instructions.paths import recover_paths
from tests.support.made_up_warps import assembled, made_up_recording

IF_ELSE = """
    BSSY B0, after
    @P0 BRA other
    {one}
    FADD R0, R0, R0
    BRA meet
    other: {other}
    meet: BSYNC B0
    after: FMUL R0, R0, R0
    STG.E [R2.64], R0
    EXIT
"""
LOOP = """
    LDG.E R0, [R2.64]
    again: FADD R0, R0, R0
    {body}
    @P0 BRA again
    STG.E [R2.64], R0
    EXIT
"""
LOAD, ARITHMETIC = "LDG.E R0, [R2.64]", "FMUL R0, R0, R0"


def recovered(text, true_lanes, warps=1, counted=True):
    recording, truth = made_up_recording(assembled(text), warps, true_lanes, counted)
    return recover_paths(recording), truth


def instructions(paths):
    return [path.instruction.tolist() for path in paths.of_warp]


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("sides", [(LOAD, LOAD), (LOAD, ARITHMETIC), (ARITHMETIC, LOAD)])
def test_lanes_that_diverge_run_both_sides_and_the_rest_once(sides, counted):
    masks = [0, ALL_LANES, 0xFF, 1 << 31]
    text = IF_ELSE.format(one=sides[0], other=sides[1])
    paths, truth = recovered(text, lambda warp, at, visit: masks[warp], 4, counted)
    assert [sorted(own) for own in instructions(paths)] == [sorted(own) for own in truth]
    lanes = dict(zip(paths.of_warp[2].instruction.tolist(), paths.of_warp[2].mask.tolist(), strict=True))
    assert (lanes[3], lanes[5], lanes[7]) == (ALL_LANES - 0xFF, 0xFF, ALL_LANES)
    assert paths.notes == ()


def test_events_keep_their_order_and_lanes_in_a_loop_that_lanes_leave_one_by_one():
    text = "BSSY B0, end\nagain: LDG.E R0, [R2.64]\n@P0 BRA again\nBSYNC B0\nend: EXIT"
    paths, truth = recovered(text, lambda warp, at, visit: 0b111 >> visit, counted=False)
    [path] = paths.of_warp
    assert sorted(path.instruction) == sorted(truth[0])
    assert path.event[path.event >= 0].tolist() == [0, 1, 2, 3, 4]
    assert path.mask[path.event >= 0].tolist() == [ALL_LANES, 7, 3, 1, ALL_LANES]


def test_an_access_that_is_predicated_off_is_issued_without_lanes():
    paths, _ = recovered("@P0 STG.E [R2.64], R0\nFADD R0, R0, R0\nEXIT", lambda warp, at, visit: warp, 2)
    assert [path.mask.tolist() for path in paths.of_warp] == [
        [lanes, ALL_LANES, ALL_LANES] for lanes in (0, 1)
    ]


def test_an_access_that_ran_and_never_raised_an_event_keeps_its_lanes(monkeypatch):
    monkeypatch.setattr("tests.support.made_up_warps.RAISING", {"EXIT"})
    paths, _ = recovered("REDG.E.ADD [R2.64], R0\nEXIT", lambda warp, at, visit: 0)
    [path] = paths.of_warp
    assert (path.mask.tolist(), path.event.tolist()) == ([ALL_LANES] * 2, [-1, 0])


def test_counters_give_the_rounds_of_a_loop_that_raises_no_event():
    paths, truth = recovered(LOOP.format(body=ARITHMETIC), lambda warp, at, visit: -(visit < 36), 100)
    assert instructions(paths) == truth
    assert len({id(path) for path in paths.of_warp}) == 1


def test_without_counters_such_a_loop_runs_once_and_is_noted():
    paths, _ = recovered(
        LOOP.format(body=ARITHMETIC), lambda warp, at, visit: -(visit < 36), 3, counted=False
    )
    assert instructions(paths) == [[0, 1, 2, 3, 4, 5]] * 3
    assert "a loop that raises no event" in paths.notes[0]


def test_counters_give_the_rounds_in_which_a_loop_skips_its_event():
    text = LOOP.format(body="@P1 BRA skip\nSTS [R1], R0\nskip: NOP")
    paths, truth = recovered(text, lambda warp, at, visit: -(visit % 10 > 0 if at == 2 else visit < 29), 64)
    assert paths.instructions == pytest.approx(sum(map(len, truth)), rel=0.005)


@pytest.mark.parametrize("unusual", [0, 0xFFFF])
def test_counters_give_the_ways_of_a_branch_that_no_event_shows(unusual):
    text = IF_ELSE.format(one=ARITHMETIC, other=ARITHMETIC)
    paths, truth = recovered(text, lambda warp, at, visit: ALL_LANES if warp % 4 else unusual, 64)
    assert sorted(np.concatenate(instructions(paths))) == sorted(np.concatenate(truth))


def test_without_counters_the_note_has_the_totals_of_the_shortest_and_longest_ways():
    text = IF_ELSE.format(one=ARITHMETIC, other=ARITHMETIC)
    paths, _ = recovered(text, lambda warp, at, visit: 0, 10, counted=False)
    assert paths.instructions == 80
    assert "from 70 to 90 instructions" in paths.notes[0]


def test_a_function_returns_to_its_own_caller():
    text = "CALL.REL f\nFADD R0, R0, R0\nCALL.REL f\nSTG.E [R2.64], R0\nEXIT\nf: FMUL R0, R0, R0\nRET.REL R4"
    paths, truth = recovered(text, lambda warp, at, visit: 0)
    assert instructions(paths) == truth


def test_polls_that_only_tracing_caused_are_left_out():
    code = assembled("""
        SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0
        @!P0 BRA retry
        done: EXIT
        retry: SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0
        @!P0 BRA retry
        BRA done
    """)
    on_the_card, _ = made_up_recording(code, 1, lambda warp, at, visit: 0)
    traced = on_the_card.events()._replace(
        warp_starts=np.array([0, 2]), instruction=np.array([3, 2]), mask=np.array([ALL_LANES] * 2, np.uint32)
    )
    paths = recover_paths(replace(on_the_card, events=lambda: traced))
    assert (instructions(paths), paths.of_warp[0].event.tolist(), paths.notes) == (
        [[0, 1, 2]],
        [0, -1, 1],
        (),
    )


def test_events_and_counts_that_disagree_with_the_code_are_noted():
    recording, _ = made_up_recording(assembled(LOOP.format(body=LOAD)), 1, lambda warp, at, visit: 0)
    events = recording.events()._replace(instruction=np.array([0, 4, 2, 5]))
    notes = recover_paths(
        replace(recording, events=lambda: events, executions=recording.executions * 5)
    ).notes
    assert "fewer instructions than the card ran" in notes[0] and "no way to" in notes[1]


def test_a_right_total_of_the_wrong_instructions_is_noted():
    code = assembled(f"@P0 BRA other\n{LOAD}\nEXIT\nother: {LOAD}\nEXIT")
    traced, _ = made_up_recording(code, 1, lambda warp, at, visit: 0)
    counted, _ = made_up_recording(code, 1, lambda warp, at, visit: ALL_LANES)
    [note] = recover_paths(replace(traced, executions=counted.executions)).notes
    assert "66.7% of its instructions are not those that ran" in note


def test_a_launch_with_too_many_instructions_is_refused():
    recording, _ = made_up_recording(assembled(LOOP.format(body=ARITHMETIC)), 1, lambda warp, at, visit: 0)
    with pytest.raises(TraceError, match="the limit is"):
        recover_paths(replace(recording, executions=recording.executions << 40))


def test_a_wait_whose_first_poll_is_in_the_round_before_keeps_its_event_there():
    code = assembled("""
        again: BRA !P2, retry
        work: STS [R1], R0
        SYNCS.PHASECHK.TRANS64.TRYWAIT P2, [UR6], R4
        @P0 BRA again
        EXIT
        retry: SYNCS.PHASECHK.TRANS64.TRYWAIT P2, [UR7], R4
        @P2 BRA work
        BRA retry
    """)
    recording, truth = made_up_recording(code, 1, lambda warp, at, visit: -(at == 3 and visit == 0))
    traced = recording.events()._replace(
        warp_starts=np.array([0, 4]),
        instruction=np.array([1, 5, 1, 4]),
        mask=np.full(4, ALL_LANES, np.uint32),
    )
    paths = recover_paths(replace(recording, events=lambda: traced))
    assert (instructions(paths), paths.events.instruction.tolist()) == (truth, [1, 2, 1, 4])


def test_totals_from_a_card_are_within_two_percent_of_nsight_computes():
    """The fixture is an H200's trace of trace_instructions.py, and pins the stored format of recordings."""
    with open_trace(Path(__file__).parents[2] / "fixtures" / "trace_instructions.h5") as trace:
        assert len(trace.kernels) == 8
        for kernel in trace.kernels:
            counted = kernel.recording.counters.warp_instructions
            assert recover_paths(kernel.recording).instructions == pytest.approx(counted, rel=0.02)
            guessed = recover_paths(replace(kernel.recording, executions=None))
            assert guessed.notes or guessed.instructions == pytest.approx(counted, rel=0.02)

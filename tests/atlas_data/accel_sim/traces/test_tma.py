"""TMA copies, which move to the warps that wait for them."""

from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data.accel_sim.traces.kernel_trace import KernelTrace
from gematlas.atlas_data.traces.instructions.paths import recover_paths
from tests.support.made_up_sass import (
    BASE,
    RESULT_BYTES,
    STAGE_BYTES,
    Event,
    launch,
    pipelined_gemm,
    read_warps,
)

STEPS, HMMAS_PER_STEP = 24, 32


def lowered(kernel, paths):
    trace = KernelTrace(kernel, kernel.recording, paths)
    return read_warps("".join(trace.blocks())), trace.report("")


def addresses(warps, mnemonic):
    lines = [line for warp in warps for line in warp if line.opcode.startswith(mnemonic)]
    return sorted(address for line in lines for address in line.addresses)


def test_every_sector_is_copied_once_and_the_result_is_marked_approximate():
    warps, report = lowered(*pipelined_gemm(STEPS, 4))

    end = BASE + STEPS * STAGE_BYTES
    assert addresses(warps[:4], "LDG") == list(range(BASE, end, 32))
    assert addresses(warps, "STG") == list(range(end, end + RESULT_BYTES, 16))
    assert not addresses(warps[4:], "LDG")
    assert any("TMA loads are issued by the warps that wait" in text for text in report.approximations)


@pytest.mark.parametrize("stages", [2, 3, 4, 8])
def test_a_product_waits_for_its_stage_and_loads_run_ahead_by_the_depth_of_the_pipeline(stages):
    warps, _ = lowered(*pipelined_gemm(STEPS, stages))

    for warp in warps[:4]:
        in_flight, landed, hmmas, lead = {}, set(), 0, 0
        for line in warp:
            landed.update(step for name in line.sources for step in in_flight.pop(name, ()))
            if line.opcode.startswith("LDG"):
                step = (line.addresses[0] - BASE) // STAGE_BYTES
                in_flight[line.destination] = [step]
                lead = max(lead, step - hmmas // HMMAS_PER_STEP + 1)
            elif line.opcode.startswith("HMMA"):
                step = hmmas // HMMAS_PER_STEP
                assert step in landed and [step] not in in_flight.values()
                hmmas += 1
        assert hmmas == STEPS * HMMAS_PER_STEP
        assert lead == stages


POLL = "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR9], R0"
WAITS = {
    "one poll": (f"{POLL}\n@!P0 BRA `(.L) -> 1\nEXIT", lambda n: [n, n, 1]),
    "a retry": (
        f"{POLL}\n@!P0 BRA `(.L) -> 4\nEXIT\n{POLL}\n@!P0 BRA `(.L) -> 4\nBRA `(.L) -> 3",
        lambda n: [1, 1, 1, n, n, 1],
    ),
    "a retry that sleeps": (
        f"{POLL}\n@!P0 BRA `(.L) -> 4\nEXIT\n{POLL}\n@!P0 NANOSLEEP.SYNCS 0x10\n"
        "@!P0 SYNCS.PHASECHK.TRANS64 P0, [UR9], R0\n@!P0 BRA `(.L) -> 4\nBRA `(.L) -> 3",
        lambda n: [1, 1, 1, n, n, n, n, 1],
    ),
}
"""The code of each kind of wait, and its instructions' counts when its loop runs n times."""


@pytest.mark.parametrize("kind", WAITS)
def test_how_long_the_card_polled_does_not_reach_the_trace(kind):
    def exported(rounds):
        text, counts = WAITS[kind]
        events = [Event(0, 0x400, mask=1), Event(1, 0x400), Event(3)]
        kernel, _ = launch(f"UBLKCP.S.G [UR8], [UR4], UR6\n{text}", [events], tma_lines=(8, 0))
        kernel = replace(
            kernel, recording=replace(kernel.recording, executions=np.array([1, *counts(rounds)]))
        )
        return lowered(kernel, recover_paths(kernel.recording))

    ((short,), _), ((long,), report) = exported(5), exported(200)

    assert long == short and len(long) < 12 and report.recovered > 400
    assert long[0].opcode.startswith("LDG") and [long[0].destination] in [line.sources for line in long]
    assert ("polling of mbarriers", "nothing", report.recovered - (len(long) - 2), 0) in report.lowerings


def test_a_warp_that_polls_early_works_on_until_it_needs_the_result():
    text = f"UBLKCP.S.G [UR8], [UR4], UR6\n{POLL}\nFADD R1, R1, R1\n@!P0 BRA `(.L) -> 1\nEXIT"
    steps = [Event(0, 0x400, mask=1), Event(1, 0x400), 2, 3, Event(4)]
    (warp,), _ = lowered(*launch(text, [steps], tma_lines=(8, 0)))

    assert [line.opcode for line in warp[-4:]] == ["FADD", "NOP", "BRA", "EXIT"]
    assert warp[-3].sources == [warp[0].destination]


def test_waits_on_successive_stages_are_no_polling():
    steps = [Event(0, 0x400), 1, Event(0, 0x408), 1, Event(0, 0x408), 1, Event(2)]
    _, report = lowered(*launch(f"{POLL}\n@P1 BRA `(.L) -> 0\nEXIT", [steps]))
    assert (report.recovered, report.written) == (7, 5)


def test_loads_that_nothing_waits_for_still_cause_their_traffic():
    warps, report = lowered(*launch("UTMALDG.2D [UR8], [UR4]\nEXIT", [[0, Event(1)]], tma_lines=(9, 0)))

    assert set(addresses(warps, "LDG")) == set(range(BASE, BASE + 9 * 128, 32))
    assert any("nothing but the end of a warp waits" in text for text in report.approximations)

"""TMA copies, which move to the warps that wait for them."""

import pytest

from gematlas.atlas_data.accel_sim.traces.kernel_trace import KernelTrace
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


def test_polling_is_dropped_and_counted():
    text = "UBLKCP.S.G [UR8], [UR4], UR6\nSYNCS.PHASECHK.TRANS64 P0, [UR9], RZ\n@!P0 BRA `(.L) -> 1\nEXIT"
    steps = [Event(0, 0x400, mask=1), *[Event(1, 0x400), 2] * 5, Event(3)]
    (warp,), report = lowered(*launch(text, [steps], tma_lines=(8, 0)))

    assert [line.opcode[:3] for line in warp] == ["LDG", "NOP", "NOP", "NOP", "BRA", "EXI"]
    assert warp[2].sources == [warp[0].destination]
    assert ("polling of mbarriers", "nothing", 8, 0) in report.lowerings


def test_loads_that_nothing_waits_for_still_cause_their_traffic():
    warps, report = lowered(*launch("UTMALDG.2D [UR8], [UR4]\nEXIT", [[0, Event(1)]], tma_lines=(9, 0)))

    assert set(addresses(warps, "LDG")) == set(range(BASE, BASE + 9 * 128, 32))
    assert any("nothing but the end of a warp waits" in text for text in report.approximations)

"""What stands in a trace for each kind of instruction, read back as the simulator would read it."""

from collections import Counter

import pytest

from gematlas.atlas_data.accel_sim.traces.kernel_trace import KernelTrace
from gematlas.atlas_data.accel_sim.traces.report import Lowering, RefusedKernelError
from gematlas.atlas_data.traces.instructions.model import ALL_LANES
from gematlas.atlas_data.traces.kernel import Access, Instruction
from tests.support.made_up_sass import BASE, Event, Step, launch, read_warps

COPY = "LDGSTS.E.BYPASS.128 [R0], desc[UR4][R2.64]"


def lowered(text, *warps, **options):
    kernel, paths = launch(text, warps, **options)
    trace = KernelTrace(kernel, kernel.recording, paths)
    return read_warps("".join(trace.blocks())), trace.report("kernel-1.traceg")


def one_line(instruction, step, **options):
    return lowered(f"{instruction}\nEXIT", [step, Event(1)], **options)[0][0][0]


def opcodes(warp):
    return [line.opcode.partition(".")[0] for line in warp]


@pytest.mark.parametrize("mask", [ALL_LANES, 0x0000FF00, 0xF000000F, 0x55555555, 0x80000000])
@pytest.mark.parametrize(
    "offsets",
    [range(0, 128, 4), range(0, -128, -4), range(0, 32 << 32, 1 << 32), [n * n * 4 for n in range(32)]],
)
def test_every_lane_keeps_its_address(mask, offsets):
    line = one_line("LDG.E R4, [R2.64]", Event(0, BASE, tuple(offsets), mask))
    assert line.mask == mask
    assert line.addresses == [BASE + offset for lane, offset in enumerate(offsets) if mask >> lane & 1]


@pytest.mark.parametrize(
    ("opcode", "size"),
    [
        ("LDG.E.S8", 1),
        ("LDG.E.U16.CONSTANT", 2),
        ("LDG.E.LTC128B", 4),
        ("LDG.E.LTC128B.128", 16),
        ("ATOMG.E.ADD.F64.RN.STRONG.GPU", 8),
        ("REDG.E.ADD.BF16x2.RN.STRONG.GPU", 4),
        ("STS.64", 8),
    ],
)
def test_the_simulator_reads_the_right_size(opcode, size):
    assert one_line(f"{opcode} R4, [R2]", Event(0, BASE, 16)).size == size


@pytest.mark.parametrize(
    ("opcode", "skips"),
    [("LDGSTS.E.BYPASS.128", True), ("LDG.E.STRONG.SYS", True), ("LDG.E.STRONG.SM", False), ("LDG.E", False)],
)
def test_loads_that_skip_l1_do_so_in_the_simulator(opcode, skips):
    assert ("STRONG.GPU" in one_line(f"{opcode} R4, [R2]", Event(0, BASE, 16)).opcode) == skips


def test_a_generic_access_goes_to_the_memory_that_its_address_lies_in():
    assert one_line("LD.E.64 R4, [R2.64]", Event(0, BASE, 8)).opcode == "LDG.E.64"
    assert one_line("LD.E.64 R4, [R2.64]", Event(0, 0x400, 8)).opcode == "LDS.E.64"
    local = (Instruction(0, "LD.E.64", Access.LOCAL_LOAD),)
    assert one_line("LD.E.64 R4, [R2.64]", Event(0, 0xFFF000), instructions=local).opcode == "LDL.E.64"


@pytest.mark.parametrize(("matrices", "pitch", "cycles"), [(4, 16, 4), (4, 128, 32), (2, 144, 2), (1, 32, 2)])
def test_a_matrix_load_has_the_bank_conflicts_of_the_card(matrices, pitch, cycles):
    line = one_line(f"LDSM.16.M88.{matrices} R4, [R2]", Event(0, 0x400, pitch))
    assert max(Counter(address // 4 % 32 for address in set(line.addresses)).values()) == cycles


def test_a_shuffle_is_a_shared_load_without_conflicts():
    line = one_line("SHFL.BFLY PT, R3, R2, 0x10, 0x1f", Event(0))
    assert (line.opcode, line.destination, line.addresses) == ("LDS.SHFL", 3, [0] * 32)


def test_a_spill_is_a_local_access_and_is_marked():
    (warp,), report = lowered("STL.64 [R1+0x18], R4\nEXIT", [0, Event(1)])
    assert (warp[0].opcode, warp[0].addresses) == ("STL.64", [0x18] * 32)
    assert any("spills" in sentence for sentence in report.approximations)


def test_a_parameter_has_no_address_and_another_constant_has():
    assert one_line("LDC R0, c[0x0][0x210]", 0).addresses == []
    assert one_line("FMUL R0, R0, c[0x3][0x24]", 0).addresses == [0x30024] * 32


def test_the_index_of_a_constant_is_followed_through_a_loop():
    text = "UMOV UR4, URZ\nULDC UR5, c[0x3][UR4+0x8]\nUIADD3 UR4, UR4, 0x40, URZ\n@P0 BRA `(.L) -> 1\nEXIT"
    (warp,), report = lowered(text, [0, *[1, 2, 3] * 3, Event(4)])
    assert [line.addresses[0] for line in warp if line.addresses] == [0x30008, 0x30048, 0x30088]
    assert not report.approximations


def test_an_index_that_is_not_known_is_marked():
    _, report = lowered("S2R R0, SR_TID.X\nLDC R2, c[0x3][R0]\nEXIT", [0, 1, Event(2)])
    assert "index that is not known" in report.approximations[0]


def test_every_lane_exits_once_and_on_the_last_line():
    steps = [Event(0, mask=0xF), Step(1, 0xF0), Event(2, mask=0xF0)]
    (_, warp), _ = lowered("@P0 EXIT\nNOP\nEXIT", [Event(0)], steps, threads=40)
    assert [line.mask for line in warp] == [0, 0xF0, 0xFF]


@pytest.mark.parametrize(
    ("barrier", "step", "written"),
    [
        ("BAR.SYNC.DEFER_BLOCKING 0x0", Event(0), "BAR"),
        ("BAR.SYNC.DEFER_BLOCKING 0x1, 0x20", Event(0), "BAR"),
        ("BAR.SYNC.DEFER_BLOCKING 0x1, 0x40", Event(0), "NOP"),
        ("BAR.ARV 0x1, 0x20", Event(0), "NOP"),
        ("@P0 BAR.SYNC.DEFER_BLOCKING 0x0", Step(0, 0), "NOP"),
    ],
)
def test_only_a_barrier_of_the_whole_block_stays(barrier, step, written):
    assert opcodes([one_line(barrier, step)]) == [written]


def test_a_wait_for_more_groups_than_exist_is_dropped_and_copies_land_before_the_exit():
    text = f"{COPY}\nLDGDEPBAR\nDEPBAR.LE SB0, 0x1\nEXIT"
    steps = [step for turn in range(2) for step in (Event(0, BASE + 512 * turn, 16), Event(1), Event(2))]
    (warp,), _ = lowered(text, [*steps, Event(3)])
    first, second = ["LDGSTS", "LDGDEPBAR", "NOP"], ["LDGSTS", "LDGDEPBAR", "DEPBAR"]
    assert opcodes(warp) == [*first, *second, "LDGDEPBAR", "DEPBAR", "EXIT"]
    assert [line.immediate for line in warp if line.opcode.startswith("DEPBAR")] == [1, 0]


def test_a_copy_that_only_fills_zeros_causes_no_traffic():
    (warp,), report = lowered(f"{COPY}\nEXIT", [Event(0), Event(1)])
    assert (warp[0].opcode, warp[0].addresses) == ("NOP", [])
    assert Lowering("cp.async that only fills zeros", "NOP", 1, 1) in report.lowerings


def test_copies_from_one_address_can_be_told_apart():
    (warp,), _ = lowered(f"{COPY}\nEXIT", [*[Event(0, BASE, 16)] * 40, Event(1)])
    assert len({line.pc for line in warp[:40]}) == 40


def test_a_wgmma_becomes_hmmas_that_only_its_wait_waits_for():
    wgmma = "HGMMA.64x128x16.F32.BF16 R24, gdesc[UR4], R24"
    text = f"{wgmma}\n{wgmma}, gsb0\nWARPGROUP.DEPBAR.LE gsb0, 0x1\nWARPGROUP.DEPBAR.LE gsb0, 0x0\nEXIT"
    (warp,), report = lowered(text, [Event(number) for number in (0, 1, 2, 0, 1, 2, 3, 4)])

    hmmas = [line for line in warp if line.opcode == "HMMA.16816.GMMA"]
    ends = {place: line.destination for place, line in enumerate(hmmas) if line.destination}
    assert len(hmmas) == 64 and list(ends) == [31, 63]
    assert [line.sources for line in warp if line.opcode == "NOP"] == [[], [ends[31]], [ends[63]]]
    assert Lowering("HGMMA.64x128x16", "HMMA.16816.GMMA", 4, 64) in report.lowerings


def test_the_report_accounts_for_every_instruction():
    text = "VIADD R0, R0, 0x1\nELECT P0, URZ, PT\nFADD R0, R0, R0\nEXIT"
    _, report = lowered(text, *[[0, 1, 0, 2, Event(3)]] * 3)
    assert (report.recovered, report.written) == (15, 15)
    assert report.lowerings == (Lowering("ELECT", "NOP", 3, 3), Lowering("VIADD", "IADD3", 6, 6))


def test_an_unknown_opcode_is_refused_by_name_only_if_it_runs():
    text = "@P0 EXIT\nUTCHMMA.2CTA R0\nEXIT"
    assert opcodes(lowered(text, [Event(0)])[0][0]) == ["EXIT"]
    with pytest.raises(RefusedKernelError, match=r"UTCHMMA\.2CTA at 0x10"):
        lowered(text, [Step(0, 0), 1, Event(2)])


@pytest.mark.parametrize("columns", [4, 264, 8_000_000_000])
def test_a_wgmma_of_an_impossible_shape_is_refused(columns):
    with pytest.raises(RefusedKernelError, match="HGMMA"):
        one_line(f"HGMMA.64x{columns}x16.F32 R24, gdesc[UR4], R24", Event(0))

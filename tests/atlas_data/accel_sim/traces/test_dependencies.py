"""The registers of SASS instructions, and how they are fitted into one destination and four sources."""

import pytest

from gematlas.atlas_data.accel_sim.traces.dependencies import dependencies_of
from gematlas.atlas_data.accel_sim.traces.operands import registers_of
from tests.support.made_up_sass import assemble

P, UP, UR = 256, 264, 272


@pytest.mark.parametrize(
    ("text", "writes", "reads"),
    [
        ("@!P1 FFMA R0, -R1.reuse, |R2|, RZ", [0], [P + 1, 1, 2]),
        ("LDG.E.128 R4, desc[UR8][R2.64+0x10]", [4, 5, 6, 7], [UR + 8, UR + 9, 2, 3]),
        ("STG.E.64 desc[UR4][R2.64], R8", [], [UR + 4, UR + 5, 2, 3, 8, 9]),
        ("LDGSTS.E.BYPASS.128 [R9+0x80], desc[UR4][R2.64], P2", [], [9, UR + 4, UR + 5, 2, 3, P + 2]),
        ("LDSM.16.M88.4 R8, [R1+UR5]", [8, 9, 10, 11], [1, UR + 5]),
        ("IMAD.WIDE R2, R0, 0x4, R6", [2, 3], [0, 6, 7]),
        ("IADD3 R2, P0, R4, UR4, RZ", [2, P], [4, UR + 4]),
        ("IADD3.X R3, R5, RZ, RZ, P0, !PT", [3], [5, P]),
        ("ISETP.GE.AND P0, PT, R0, c[0x0][0x210], P3", [P], [0, P + 3]),
        ("UISETP.NE.AND UP1, UPT, UR4, URZ, UPT", [UP + 1], [UR + 4]),
        ("SHFL.BFLY PT, R3, R2, 0x10, 0x1f", [3], [2]),
        ("VOTE.ANY R0, PT, P1", [0], [P + 1]),
        ("ULDC.64 UR4, c[0x0][0x208]", [UR + 4, UR + 5], []),
        ("DFMA R0, R2, R4, R6", [0, 1], [2, 3, 4, 5, 6, 7]),
        ("F2F.F64.F32 R2, R7", [2, 3], [7]),
        ("R2P PR, R3, 0x6", [P + 1, P + 2], [3]),
        ("HMMA.16816.F32.BF16 R0, R4, R8, R12", [0, 1, 2, 3], [4, 5, 6, 7, 8, 9, 12, 13, 14, 15]),
        ("@P0 BRA `(.L_x_3)", [], [P]),
    ],
)
def test_every_register_of_an_instruction_is_found(text, writes, reads):
    assert registers_of(*assemble(text)) == (tuple(writes), tuple(reads))


def sources_of_last(text):
    return set(dependencies_of(assemble(text))[-1].sources)


def test_any_word_of_a_wide_load_waits_for_the_load():
    assert sources_of_last("LDG.E.128 R4, [R2.64]\nFADD R0, R7, R6") == {4}


def test_a_word_that_was_overwritten_no_longer_waits_for_the_load():
    assert sources_of_last("LDG.E.128 R4, [R2.64]\nMOV R7, 0x1\nFADD R0, R7, R7") == {7}


def test_a_guarded_write_leaves_both_producers():
    assert sources_of_last("LDG.E.64 R4, [R2.64]\n@P0 MOV R5, 0x1\nFADD R0, R5, R5") == {4, 5}


def test_a_carry_waits_for_its_addition():
    assert sources_of_last("IADD3 R2, P0, R8, R9, RZ\nIADD3.X R3, RZ, RZ, RZ, P0, !PT") == {2}


def test_a_load_reaches_its_reader_around_a_loop():
    code = assemble("FADD R0, R5, R5\nLDG.E.64 R4, [R2.64]\n@P0 BRA `(.L) -> 0\nEXIT")
    assert dependencies_of(code)[0].sources == (4,)


def test_of_too_many_producers_the_load_and_the_latest_are_kept():
    moves = "".join(f"MOV R{register}, 0x1\n" for register in (5, 6, 7, 8, 9))
    assert sources_of_last(f"LDG.E R4, [R2.64]\n{moves}HMMA.16816.F32 R0, R4, R8, RZ") == {4, 7, 8, 9}

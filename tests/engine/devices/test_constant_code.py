"""Generated kernels, compiled and audited without a GPU."""

import re
from dataclasses import replace

import numpy as np
import pytest

from gematlas.engine.devices.constant_walk import CODE_BLOCK, Path, accesses_by
from gematlas.engine.devices.cuda import constant_code
from gematlas.engine.devices.cuda.audit import AuditError
from gematlas.engine.devices.cuda.constant_audit import audit, calling_loop, split
from gematlas.engine.devices.device import UnsupportedError

pytest.importorskip("cuda.bindings.nvrtc", reason="needs NVRTC: install the cuda13 extra")

OFFSETS = (0, 0x1A44, 0x8000, 0xFFFC)
BLOCKS = 3


def generate(architecture):
    paths = (Path.IMMEDIATE, Path.UNIFORM) if architecture < 100 else (Path.UNIFORM,)
    return constant_code.generate([(path, at) for path in paths for at in OFFSETS], BLOCKS, architecture)


@pytest.fixture(scope="module")
def generated():
    return generate(90)


@pytest.mark.parametrize("architecture", [75, 80, 86, 89, 90, 100, 120])
def test_every_architecture_gets_the_instructions_asked_for(architecture):
    listing = generate(architecture).listing
    assert re.search(r"LDC R\d+, c\[0x3\]\[R\d+\]", listing)
    assert re.search(r"(ULDC|LDCU) UR\d+, c\[0x3\]\[0x1a44\]", listing)
    assert bool(re.search(r"LOP3\.LUT R\d+, R\d+, c\[0x3\]\[0x1a44\]", listing)) == (architecture < 100)


@pytest.mark.parametrize("architecture", [100, 120])
def test_immediate_operands_are_skipped_where_there_are_none(architecture):
    with pytest.raises(UnsupportedError, match=f"sm_{architecture} take no constants as operands"):
        constant_code.generate([(Path.IMMEDIATE, 0)], 0, architecture)


def test_each_step_calls_the_instruction_that_makes_its_access(generated):
    (code,) = generated.binary.kernels.values()
    first = len(split(code)[0])
    accesses = [(Path.IMMEDIATE, 0x1A44), (Path.INDEXED, 0xFFFC), (Path.CODE, 2 * CODE_BLOCK - 16)]
    steps = generated.steps(np.vstack([accesses_by(*access) for access in accesses]))
    immediate, indexed, block_end = (first + int(step >> 16) for step in steps)
    assert code[immediate - 1].mnemonic == code[indexed - 1].mnemonic == "RET"
    assert any("c[0x3][0x1a44]" in item.operands for item in code[immediate : immediate + 4])
    assert any(item.mnemonic == "LDC" for item in code[indexed : indexed + 4])
    assert code[block_end] == split(code)[1][-2][-1]
    assert (steps & 0xFFFF).tolist() == [0, 0xFFFC, 0]


def test_the_listing_is_abridged_but_shows_every_access(generated):
    assert generated.listing.count("c[0x3]") == 1 + 2 * len(OFFSETS)
    assert generated.listing.count("FFMA") < 10


def swapped(code, first, second):
    code[first], code[second] = (
        replace(code[second], address=code[first].address),
        replace(code[first], address=code[second].address),
    )


def edited(code, at, **changes):
    code[at] = replace(code[at], **changes)


def moved(code, start, by):
    code[start:] = [replace(item, address=item.address + by) for item in code[start:]]


def in_loop(code):
    return code.index(calling_loop(split(code)[0])[2])


def in_block(code):
    return code.index(split(code)[1][-BLOCKS][0])


FAULTS = {
    "moved out from between": lambda code, at: swapped(code, at - 1, at),
    "other instructions than the access": lambda code, at: edited(code, at, opcode="IMAD"),
    "times another access": lambda code, at: edited(
        code, at, operands=code[at].operands.replace("1a4", "1b4")
    ),
    "outside the module's constants": lambda code, at: edited(
        code, at, operands=code[at].operands.replace("c[0x3]", "c[0x0]")
    ),
    "does not wait for the access": lambda code, at: edited(code, at + 1, operands="[R9], R30"),
    "slow path": lambda code, at: edited(code, at - 1, opcode="S2UR"),
    "spans two instruction fetches": lambda code, at: moved(code, at, 128),
    "constant of its own": lambda code, at: edited(code, in_loop(code), operands="R0, c[0x0][0x210]"),
    "not in its place": lambda code, at: moved(code, in_block(code), 128),
    "more than arithmetic": lambda code, at: edited(code, in_block(code), opcode="LDC"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_audit_rejects(generated, fault):
    code = list(*generated.binary.kernels.values())
    audit(code, list(generated.stubs), BLOCKS)
    FAULTS[fault](code, next(at for at, item in enumerate(code) if "c[0x3][0x1a44]" in item.operands))
    with pytest.raises(AuditError, match=fault):
        audit(code, list(generated.stubs), BLOCKS)


def test_a_literal_that_did_not_become_an_operand_is_caught(generated, monkeypatch):
    monkeypatch.setattr(constant_code, "_literals_to_operands", lambda cubin: cubin)
    with pytest.raises(AuditError, match="other instructions than the access"):
        generate(90)

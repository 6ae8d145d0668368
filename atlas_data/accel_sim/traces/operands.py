"""Finds the registers that a SASS instruction reads and writes. It names only a wide operand's first."""

import re
from typing import NamedTuple

from gematlas.atlas_data.traces.instructions.model import WARP_LANES, SassInstruction

FIRST_NUMBERS = {"R": 0, "P": 256, "UP": 264, "UR": 272}
"""A trace knows one kind of register, so the other kinds are numbered after the general ones."""
FIRST_MADE_UP = 336
WARPGROUP_MMAS = ("HGMMA", "IGMMA", "QGMMA", "BGMMA")

_REGISTER = re.compile(r"(?<![\w.])(?P<kind>U?[RP])(?P<number>\d{1,3})\b(?P<pair>\.64)?")
_PREDICATE = re.compile(r"U?P[\dT]")
_TYPE = re.compile(r"(?:[SUF]|BF)?(8|16|32|64|128)(?:[x_]V?(\d))?")
_MMA_SHAPE = re.compile(r"\.(16|8)x?8x?(\d{1,3})\b")
_GMMA_COLUMNS = re.compile(r"\.64x(\d{1,3})x\d+")
_GMMA_WIDTHS = range(8, 257, 8)
_PREDICATES = 7
_DESCRIPTOR_WORDS = {"desc[": 2, "gdesc[": 4}

_WRITE_NOTHING = {
    *("BAR", "BRA", "BRX", "BRXU", "BREAK", "BSSY", "BSYNC", "CALL", "EXIT", "JMP", "JMX", "JMXU", "KILL"),
    *("NANOSLEEP", "R2B", "RET", "SETCTAID", "SETLMEMBASE", "USETSHMSZ", "WARPSYNC", "YIELD"),
}
_WRITE_TWO = {"PLOP3", "UPLOP3", "PSETP", "UPSETP"}
_PREDICATE_THEN_REGISTER = {"ATOM", "ATOMG", "ELECT", "LDG", "LOP3", "ULOP3", "MATCH", "R2UR", "SHFL"}
_SIZED = {
    *("LD", "LDC", "LDG", "LDL", "LDS", "ULDC", "ST", "STG", "STL", "STS", "STAS"),
    *("ATOM", "ATOMG", "ATOMS", "RED", "REDG", "REDAS", "UIADD3"),
}


class Registers(NamedTuple):
    writes: tuple[int, ...]
    """Data registers come before predicates."""
    reads: tuple[int, ...]
    """The guard comes first."""


def split_operands(instruction: SassInstruction) -> list[str]:
    """Leaves out branch labels and nvdisasm's remarks, which may look like registers."""
    text = re.split(r"`|\(\*", instruction.operands)[0]
    return [operand.strip() for operand in text.split(",") if operand.strip()]


def register_number(operand: str) -> int | None:
    """Returns the first register that the text names. RZ, URZ and PT are none."""
    found = _REGISTER.search(operand)
    return FIRST_NUMBERS[found["kind"]] + int(found["number"]) if found else None


def access_bytes(opcode: str) -> int:
    """Returns how many bytes one lane of a load, store or atomic moves."""
    for modifier in opcode.split(".")[1:]:
        if found := _TYPE.fullmatch(modifier):
            return int(found[1]) // 8 * int(found[2] or 1)
    return 4


def matrices(opcode: str) -> int:
    """Returns how many 8 x 8 matrices an `LDSM` or `STSM` moves."""
    return {"2": 2, "4": 4}.get(opcode.rpartition(".")[2], 1)


def wgmma_columns(opcode: str) -> int:
    """Returns the N of a wgmma's shape 64 x N x K, or 0 if no wgmma has that shape."""
    found = _GMMA_COLUMNS.search(opcode)
    return int(found[1]) if found and int(found[1]) in _GMMA_WIDTHS else 0


def registers_of(instruction: SassInstruction) -> Registers:
    operands = split_operands(instruction)
    written, widths = _written_operands(instruction.mnemonic, operands), _widths(instruction, operands)
    spans = [
        _span(instruction, operand, widths[place] if place < len(widths) else widths[-1])
        for place, operand in enumerate(operands)
    ]
    writes = [register for span in spans[:written] for register in span]
    reads = _span(instruction, instruction.predicate, 1) + [r for span in spans[written:] for r in span]
    writes.sort(key=lambda register: FIRST_NUMBERS["P"] <= register < FIRST_NUMBERS["UR"])
    return Registers(tuple(writes), tuple(dict.fromkeys(reads)))


def _written_operands(mnemonic: str, operands: list[str]) -> int:
    """Returns how many of the first operands are results."""
    if mnemonic in _WRITE_NOTHING or not operands or "[" in operands[0]:
        return 0
    if mnemonic in ("VOTE", "VOTEU"):
        return len(operands) - 1
    if mnemonic in _WRITE_TWO or mnemonic.endswith(("SETP", "SETP2")):
        return 2
    if _PREDICATE.fullmatch(operands[0]):
        return 2 if mnemonic in _PREDICATE_THEN_REGISTER else 1
    carries = 0
    while carries + 2 < len(operands) and _PREDICATE.fullmatch(operands[carries + 1]):
        carries += 1
    return 1 + carries


def _span(instruction: SassInstruction, operand: str, width: int) -> list[int]:
    """Returns every register of one operand."""
    if operand in ("PR", "UPR"):
        first, last = FIRST_NUMBERS[operand[:-1]], instruction.operands.rpartition(" ")[2]
        chosen = int(last, 16) if re.fullmatch(r"0x[0-9a-f]+", last) else -1
        return [first + bit for bit in range(_PREDICATES) if chosen >> bit & 1]
    registers: list[int] = []
    for found in _REGISTER.finditer(operand):
        if found["kind"].endswith("P"):
            count = 1
        elif "[" not in operand:
            count = width
        else:
            count = _DESCRIPTOR_WORDS.get(operand[: found.start()]) or _address_words(instruction, found)
        first = FIRST_NUMBERS[found["kind"]] + int(found["number"])
        registers += range(first, first + count)
    return registers


def _address_words(instruction: SassInstruction, register: re.Match[str]) -> int:
    """The modifier `.E` means a 64-bit address. The first address of `LDGSTS` is in shared memory."""
    if instruction.mnemonic == "LDGSTS" or register.string.startswith(".U32", register.end()):
        return 2 if register["pair"] else 1
    return 2 if register["pair"] or ".E." in f"{instruction.opcode}." else 1


def _widths(instruction: SassInstruction, operands: list[str]) -> list[int]:
    """Returns how many registers each operand spans. The last entry holds for all further operands."""
    mnemonic, *modifiers = instruction.opcode.split(".")
    if mnemonic in _SIZED:
        return [max(access_bytes(instruction.opcode) // 4, 1)]
    if mnemonic in ("LDSM", "STSM"):
        return [matrices(instruction.opcode)]
    if mnemonic in WARPGROUP_MMAS:
        accumulators = wgmma_columns(instruction.opcode) // (4 if modifiers[1:2] == ["F16"] else 2)
        a_in_registers = len(operands) > 1 and "[" not in operands[1]
        return [accumulators, 4, *[1] * a_in_registers, accumulators, 1]
    if shape := _MMA_SHAPE.search(instruction.opcode):
        return _fragments(mnemonic, modifiers, int(shape[1]), int(shape[2]))
    if mnemonic in ("DADD", "DFMA", "DMUL", "DSETP", "LEPC") or (mnemonic == "CS2R" and not modifiers):
        return [2]
    if "WIDE" in modifiers or (mnemonic == "IMAD" and "HI" in modifiers):
        carry = len(operands) > 1 and bool(_PREDICATE.fullmatch(operands[1]))
        return [2 if "WIDE" in modifiers else 1, *[1] * (2 + carry), 2]
    wide = [modifier[0] for modifier in modifiers if modifier in ("F64", "S64", "U64")]
    if mnemonic == "F2F":
        return [2 if modifier == "F64" else 1 for modifier in modifiers if _TYPE.fullmatch(modifier)] or [1]
    if mnemonic in ("F2I", "I2F"):
        floating, integer = 1 + ("F" in wide), 1 + ("S" in wide or "U" in wide)
        return [integer, floating] if mnemonic == "F2I" else [floating, integer]
    return [2 if mnemonic == "FRND" and wide else 1]


def _fragments(mnemonic: str, modifiers: list[str], rows: int, depth: int) -> list[int]:
    """Returns the registers of D, A, B and C in an `mma` of shape rows x 8 x depth."""
    if mnemonic == "HMMA" and rows == 8:
        return [2, 2, 2, 2, 1]  # Volta runs it in steps, each on pairs of registers.
    if mnemonic == "HMMA":
        bits = 32 if "TF32" in modifiers else 16
    else:
        bits = {"DMMA": 64, "BMMA": 1}.get(mnemonic, 4 if {"S4", "U4"} & {*modifiers} else 8)
    sum_bits = 64 if mnemonic == "DMMA" else 16 if "F16" in modifiers and "F32" not in modifiers else 32
    a_bits = rows * depth * bits // (2 if "SP" in modifiers else 1)
    sums = rows * 8 * sum_bits
    return [max(size // (32 * WARP_LANES), 1) for size in (sums, a_bits, depth * 8 * bits, sums, 0)]

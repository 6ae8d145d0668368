"""Chooses the opcode that stands for each SASS opcode in a trace of binary version 80."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.traces.operands import (
    WARPGROUP_MMAS,
    access_bytes,
    split_operands,
    wgmma_columns,
)
from gematlas.atlas_data.traces.instructions.model import WARP_LANES, SassInstruction

NOP = "NOP"
SHUFFLE = "LDS.SHFL"
"""A shuffle crosses the crossbar of shared memory, but the simulator would time it as an addition."""
GMMA = "HMMA.16816.GMMA"
MEMORY = {
    *("LD", "LDG", "LDL", "LDS", "LDSM", "LDGSTS", "ST", "STG", "STL", "STS", "STSM"),
    *("ATOM", "ATOMG", "ATOMS", "RED", "REDG"),
}
"""The simulator needs the addresses of these."""
IN_SHARED_MEMORY = {"LD": "LDS", "ST": "STS", "ATOM": "ATOMS", "RED": "ATOMS"}
IN_LOCAL_MEMORY = {"LD": "LDL", "ST": "STL"}
"""What a generic access is when its address does not lie in global memory."""

UNCHANGED = {
    *("FADD", "FADD32I", "FCHK", "FFMA", "FFMA32I", "FMNMX", "FMUL", "FMUL32I", "FSEL", "FSET", "FSETP"),
    *("FSWZADD", "MUFU", "DADD", "DFMA", "DMUL", "DSETP", "HMMA", "IMMA", "DMMA", "BMMA", "HADD2"),
    *("HADD2_32I", "HFMA2", "HFMA2_32I", "HMNMX2", "HMUL2", "HMUL2_32I", "HSET2", "HSETP2", "BMSK", "BREV"),
    *("FLO", "IABS", "IADD", "IADD3", "IADD32I", "IDP", "IDP4A", "IMAD", "IMNMX", "IMUL", "IMUL32I"),
    *("ISCADD", "ISCADD32I", "ISETP", "LEA", "LOP", "LOP3", "LOP32I", "POPC", "SHF", "SHL", "SHR"),
    *("VABSDIFF", "VABSDIFF4", "F2F", "F2FP", "F2I", "F2IP", "FRND", "I2F", "I2FP", "I2I", "I2IP", "MOV"),
    *("MOV32I", "MOVM", "PRMT", "SEL", "SGXT", "PLOP3", "PSETP", "P2R", "R2P", "MATCH", "VOTE", "R2UR"),
    *("REDUX", "S2UR", "UBMSK", "UBREV", "UCLEA", "UF2FP", "UFLO", "UIADD3", "UIMAD", "UISETP", "ULDC"),
    *("ULEA", "ULOP", "ULOP3", "ULOP32I", "UMOV", "UP2UR", "UPLOP3", "UPOPC", "UPRMT", "UPSETP", "UR2UP"),
    *("USEL", "USGXT", "USHF", "USHL", "USHR", "VOTEU", "LDC", "QSPC", "CCTL", "CCTLL", "CCTLT", "ERRBAR"),
    *("BMOV", "BPT", "BRA", "BREAK", "BRX", "BRXU", "BSSY", "BSYNC", "CALL", "EXIT", "JMP", "JMX", "JMXU"),
    *("NANOSLEEP", "RET", "RPCMOV", "WARPSYNC", "YIELD", "B2R", "R2B", "CS2R", "S2R", "LEPC", "NOP"),
    *("PMTRIG", "GETLMEMBASE", "SETLMEMBASE", "SETCTAID", "BAR", "MEMBAR", "DEPBAR", "LDGDEPBAR", "TEX"),
    *("TLD", "TLD4", "TMML", "TXD", "TXQ", "SUATOM", "SULD", "SUQUERY", "SURED", "SUST"),
}
RENAMED = {
    **dict.fromkeys(("VIADDMNMX", "VIMNMX", "VIMNMX3"), "IMNMX"),
    **{"VIADD": "IADD3", "VHMNMX": "HMNMX2", "QMMA": "HMMA", "UCGABAR_WAIT": "BAR.SYNC", "SHFL": SHUFFLE},
    **dict.fromkeys(("ACQBULK", "ARRIVES", "CGAERRBAR", "ELECT", "ENDCOLLECTIVE", "FENCE", "PREEXIT"), NOP),
    **dict.fromkeys(("REDAS", "STAS", "SYNCS", "UCGABAR_ARV", "UCGABAR_GET", "UCGABAR_SET"), NOP),
    **dict.fromkeys(("UBLKCP", "UBLKPF", "UBLKRED", "UTMACCTL", "UTMACMDFLUSH", "UTMALDG", "UTMAPF"), NOP),
    **dict.fromkeys(("UTMAREDG", "UTMASTG", "USETMAXREG", "USETSHMSZ", "WARPGROUP", "WARPGROUPSET"), NOP),
}
RENAMED_ACCESSES = {"LD": "LDG", "ST": "STG", "REDG": "RED", "STSM": "STS"}
_SKIP_L1 = re.compile(r"\.(BYPASS|MMIO|STRONG\.GPU|STRONG\.SYS)\b")
_READ_AS_SIZE = re.compile(r"U?\d{1,9}")

_CLUSTER_BARRIERS = "Its cluster barriers synchronise only the warps of one block."
_REMOTE = "Its asynchronous stores to the shared memory of other blocks take no time."
_REDUCTIONS = "Its TMA reductions are written as plain stores."
_IMAGES = "Its texture and surface instructions take a fixed time, and cause no traffic."
_NAMED_BARRIERS = "Its barriers for part of a block never wait, because the simulator has none."
_CAVEATS = {
    **dict.fromkeys(("STAS", "REDAS"), _REMOTE),
    **dict.fromkeys(("UTMAREDG", "UBLKRED"), _REDUCTIONS),
    **dict.fromkeys(("TEX", "TLD", "TLD4", "TXD", "SULD", "SUST", "SUATOM", "SURED"), _IMAGES),
    "UCGABAR_WAIT": _CLUSTER_BARRIERS,
    "ARRIVES": "Nothing waits for the cp.async copies that signal an mbarrier.",
    "NANOSLEEP": "Its sleeps take no time.",
    "SYNCS": "Its mbarriers order no warps: a wait on one waits for TMA loads only.",
}


class Choice(NamedTuple):
    opcode: str
    stands_for: str = ""
    """What the report calls the instruction, if it is lowered."""
    caveat: str = ""
    """A sentence on what the simulator cannot express of it."""


class Opcodes:
    def __init__(self, code: Sequence[SassInstruction], threads: int) -> None:
        self._threads = -(-threads // WARP_LANES) * WARP_LANES
        self._arrived_at = {
            _literal(operand)
            for instruction in code
            if instruction.opcode.startswith("BAR.ARV")
            for operand in split_operands(instruction)[:1]
        }

    def choose(self, instruction: SassInstruction) -> Choice | None:
        """Returns None for an opcode that is not known."""
        opcode, mnemonic = instruction.opcode, instruction.mnemonic
        caveat = _CAVEATS.get("SYNCS" if opcode == "NANOSLEEP.SYNCS" else mnemonic, "")
        if mnemonic in MEMORY:
            return _access(instruction)
        if opcode.startswith("CCTL.E.PF"):
            return Choice("LDG.E.U8" + ".STRONG.GPU" * opcode.endswith("2"), opcode)
        if mnemonic in WARPGROUP_MMAS:
            return Choice(GMMA, ".".join(opcode.split(".")[:2])) if wgmma_columns(opcode) else None
        if mnemonic == "BAR" and not self._holds_whole_block(instruction):
            return Choice(NOP, "BAR for part of a block", _NAMED_BARRIERS)
        if mnemonic == "MEMBAR" and opcode.endswith((".CTA", ".SM")):
            return Choice(NOP, opcode)  # The simulator would empty L1.
        if mnemonic == "DEPBAR" and copy_groups_left(instruction) is None:
            return Choice(NOP, "DEPBAR on other than cp.async")
        if mnemonic in RENAMED:
            name = ".".join(opcode.split(".")[:2]) if mnemonic in ("SYNCS", "WARPGROUP") else mnemonic
            return Choice(RENAMED[mnemonic], name, caveat)
        return Choice(opcode, "", caveat) if mnemonic in UNCHANGED else None

    def _holds_whole_block(self, barrier: SassInstruction) -> bool:
        numbers = [_literal(each) for each in split_operands(barrier) if not re.fullmatch(r"!?P[\dT]", each)]
        if barrier.opcode.startswith("BAR.ARV"):
            return False
        return len(numbers) < 2 or (numbers[1] == self._threads and not self._arrived_at & {numbers[0], None})


def copy_groups_left(depbar: SassInstruction) -> int | None:
    """Returns how many cp.async groups may stay in flight, or None if it waits on another scoreboard."""
    found = re.match(r"SB0, (0x[0-9a-f]+)", depbar.operands)
    return int(found[1], 16) if found else None


def _literal(operand: str) -> int | None:
    return int(operand, 16) if re.fullmatch(r"0x[0-9a-f]+", operand) else None


def _access(instruction: SassInstruction) -> Choice:
    """The simulator takes the size from the first number among the modifiers, or else assumes 4 B."""
    mnemonic = instruction.mnemonic
    written = RENAMED_ACCESSES.get(mnemonic, mnemonic)
    if mnemonic in ("LDSM", "STSM"):
        return Choice(f"{written}.32", mnemonic)
    skips_l1 = written in ("LDG", "LDGSTS") and _SKIP_L1.search(instruction.opcode)
    plain = _SKIP_L1.sub("", instruction.opcode) if skips_l1 else instruction.opcode
    modifiers, size = plain.split(".")[1:], access_bytes(instruction.opcode)
    read_bits = next((int(each.lstrip("U")) for each in modifiers if _READ_AS_SIZE.fullmatch(each)), 32)
    if read_bits != 8 * size:
        modifiers = [each for each in modifiers if each != f"S{8 * size}"]
        modifiers.insert(modifiers[:1] == ["E"], f"{'U' * (size < 4)}{8 * size}")
    opcode = ".".join([written, *modifiers]) + ".STRONG.GPU" * bool(skips_l1)
    if written != mnemonic or mnemonic in IN_SHARED_MEMORY:
        return Choice(opcode, mnemonic)
    return Choice(opcode, instruction.opcode if opcode != instruction.opcode else "")

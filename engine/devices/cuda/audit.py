"""Checks, from the disassembly, that a kernel times what it claims to.

ptxas may move a load above a clock read or sink address arithmetic below it, and then every number is wrong
with no other sign. So no timed kernel is launched before it has passed.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from gematlas.engine.devices.cuda.sass import Instruction, format_listing
from gematlas.engine.devices.device import LaunchError

_MEMORY = frozenset({"LD", "LDG", "LDS", "ST", "STG", "STS", "ATOM", "ATOMG", "ATOMS", "RED", "REDG"})
_LOCAL = frozenset({"LDL", "STL"})


class AuditError(LaunchError):
    def __init__(self, kernel: str, fault: str, code: Sequence[Instruction] = ()) -> None:
        super().__init__(
            f"The kernel `{kernel}` fails its audit, so its timings would be wrong: {fault}. "
            f"Another version of NVRTC may compile it as intended.\n{format_listing(code[:40])}".rstrip()
        )


def windows(kernel: str, code: Sequence[Instruction]) -> list[Sequence[Instruction]]:
    """Returns the code from each opening clock read to its closing one, with both reads."""
    reads = [index for index, instruction in enumerate(code) if instruction.reads_clock]
    if len(reads) % 2:
        raise AuditError(kernel, "its clock reads do not pair up")
    return [code[start : end + 1] for start, end in zip(reads[::2], reads[1::2], strict=True)]


def _refuse_local_memory(kernel: str, code: Sequence[Instruction]) -> None:
    if spills := [instruction for instruction in code if instruction.mnemonic in _LOCAL]:
        raise AuditError(kernel, "it uses local memory, which takes lines of L1", spills)


@dataclass(frozen=True)
class SingleAccesses:
    """Each window holds one access and the store that waits for it; `accesses` are their opcode patterns."""

    accesses: tuple[str, ...]

    def check(self, kernel: str, code: Sequence[Instruction]) -> None:
        _refuse_local_memory(kernel, code)
        found = windows(kernel, code)
        timed = Counter(self._access(kernel, window) for window in found)
        if timed != Counter(self.accesses):
            raise AuditError(kernel, f"it times {dict(timed)}, not {dict(Counter(self.accesses))}")
        if len({(window[0].opcode, window[-1].opcode) for window in found}) > 1:
            raise AuditError(
                kernel, "its windows read the clock in different ways, so their overheads differ"
            )

    def _access(self, kernel: str, window: Sequence[Instruction]) -> str:
        if any(read.mnemonic not in ("CS2R", "CS2UR") for read in (window[0], window[-1])):
            raise AuditError(kernel, "it reads the clock by the slow path", window)
        if any(instruction.label for instruction in window[1:]):
            raise AuditError(kernel, "a branch leads into a timing window", window)
        inside = _without_hint_setup(window[1:-1])
        if len(inside) < 2:
            raise AuditError(kernel, "an access has moved out from between the clock reads", window)
        timed = " ".join(instruction.opcode for instruction in inside[:-1])
        pattern = next((pattern for pattern in self.accesses if re.fullmatch(pattern, timed)), None)
        if pattern is None or inside[-1].mnemonic != "STS":
            raise AuditError(kernel, "other instructions than intended stand between the clock reads", window)
        if any(first.registers[0] != then.registers[-1] for first, then in pairwise(inside)):
            raise AuditError(kernel, "the second clock read does not wait for the access", window)
        return pattern


def _without_hint_setup(inside: Sequence[Instruction]) -> list[Instruction]:
    """Drops the constants that make up a load's eviction hint: they are part of that access."""
    hints = {int(number) for item in inside for number in re.findall(r"desc\[UR(\d+)\]", item.operands)}
    halves = {f"UR{number + half}" for number in hints for half in (0, 1)}
    return [item for item in inside if not (item.mnemonic == "UMOV" and item.registers[0] in halves)]


@dataclass(frozen=True)
class Burst:
    """Each window holds `count` accesses of one pattern, and no other memory access than `also`."""

    accesses: tuple[str, ...]
    count: int
    also: tuple[str, ...] = ("STS",)

    def check(self, kernel: str, code: Sequence[Instruction]) -> None:
        _refuse_local_memory(kernel, code)
        timed = [self._access(kernel, window) for window in windows(kernel, code)]
        if sorted(timed) != sorted(self.accesses):
            raise AuditError(kernel, f"it times {timed}, not {list(self.accesses)}")

    def _access(self, kernel: str, window: Sequence[Instruction]) -> str:
        memory = [item for item in window if item.mnemonic in _MEMORY]
        for pattern in self.accesses:
            others = [item for item in memory if not re.fullmatch(pattern, item.opcode)]
            if len(memory) - len(others) == self.count:
                if stray := [item for item in others if not re.fullmatch("|".join(self.also), item.opcode)]:
                    raise AuditError(kernel, "other accesses stand between the clock reads", stray)
                return pattern
        raise AuditError(kernel, f"a window does not hold its {self.count} accesses", memory)


@dataclass(frozen=True)
class Untimed:
    """The kernel times nothing, and reads the clock just so often."""

    clock_reads: int = 0

    def check(self, kernel: str, code: Sequence[Instruction]) -> None:
        if sum(instruction.reads_clock for instruction in code) != self.clock_reads:
            raise AuditError(kernel, f"it does not read the clock {self.clock_reads} times")

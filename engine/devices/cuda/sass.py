"""Reads nvdisasm's listings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_SECTION = re.compile(r"^\.text\.(\S+):")
_LABEL = re.compile(r"^(\.L_\w+):")
_INSTRUCTION = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/\s+(@!?\w+\s+)?([A-Z][\w.]*)\s*(.*?)\s*;")
_REGISTER = re.compile(r"\bU?R\d+\b")


@dataclass(frozen=True)
class Instruction:
    address: int
    predicate: str
    opcode: str
    """With its modifiers, as in LDG.E.STRONG.GPU."""
    operands: str
    label: str = ""

    @property
    def mnemonic(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def registers(self) -> list[str]:
        return _REGISTER.findall(self.operands)

    @property
    def reads_clock(self) -> bool:
        return "SR_CLOCKLO" in self.operands

    def __str__(self) -> str:
        text = " ".join(part for part in (self.predicate, self.opcode, self.operands) if part)
        return (f"{self.label}:\n" if self.label else "") + f"/*{self.address:04x}*/ {text} ;"


def parse_listing(listing: str) -> dict[str, list[Instruction]]:
    """Returns the instructions of each kernel."""
    kernels: dict[str, list[Instruction]] = {}
    code: list[Instruction] = []
    label = ""
    for line in listing.splitlines():
        if found := _INSTRUCTION.match(line):
            code.append(Instruction(int(found[1], 16), (found[2] or "").strip(), found[3], found[4], label))
            label = ""
        elif found := _LABEL.match(line):
            label = found[1]
        elif found := _SECTION.match(line):
            code = kernels[found[1]] = []
    return kernels


def format_listing(code: Iterable[Instruction]) -> str:
    return "\n".join(map(str, code))

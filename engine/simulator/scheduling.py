"""Orders PTX as an assembler would. The simulator issues PTX as it is written, and the card does not.

Left alone, a load that ptxas starts beside its neighbours would wait for the use of the one before it.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

_STATEMENT = re.compile(r"\s*(@!?%\w+\s+)?([a-z][\w.:]*)\s+(\{[^}]*\}|[^,;]*)([^;]*);\s*")
_REGISTER = re.compile(r"%\w+")
_NAME = re.compile(r"(?<![\w%.])[A-Za-z_$][\w$]*")
_ENTRY = re.compile(r"\.entry\s+(\w+)")
_LATENCIES = {
    "ld.global": 500, "ld.shared": 24, "ld.const": 24, "shfl": 24, "div": 40, "rem": 40,
    **dict.fromkeys(("ex2", "lg2", "rcp", "rsqrt", "sqrt", "sin", "cos", "tanh"), 18),
}  # fmt: skip
"""Only their order matters: they rank instructions, and the simulator times them."""
_USUAL_LATENCY = 4
_ARITHMETIC = {
    "abs", "add", "and", "bfe", "bfi", "brev", "clz", "cvt", "cvta", "fma", "mad", "max", "min", "mov", "mul",
    "neg", "not", "or", "popc", "prmt", "selp", "setp", "shf", "shl", "shr", "sub", "xor",
}  # fmt: skip
_MOVABLE = _ARITHMETIC | {"ld", "st", *(name for name in _LATENCIES if "." not in name)}
_ORDERED = re.compile(r"\.(volatile|relaxed|acquire|release|cc)\b|%(clock|globaltimer)")
_SPACES = ("global", "shared", "local", "const", "param")
_OTHER_REGISTERS = 12
"""What a kernel needs for addresses, counters and sums. Loaded values get the rest."""


@dataclass(eq=False)
class _Instruction:
    text: str
    opcode: str
    writes: set[str]
    reads: set[str]
    waits_for: dict["_Instruction", int] = field(default_factory=dict)
    """Each with the cycles that must lie between the two."""
    users: set["_Instruction"] = field(default_factory=set)
    path: int = 0
    """The longest chain of latencies that it starts."""

    @cached_property
    def latency(self) -> int:
        return next((n for name, n in _LATENCIES.items() if self.opcode.startswith(name)), _USUAL_LATENCY)

    @cached_property
    def spaces(self) -> set[str]:
        """Those in which a store could change what it does."""
        words = self.opcode.split(".")
        if words[0] not in ("ld", "st") or "nc" in words:
            return set()
        return set(_SPACES).intersection(words) or set(_SPACES[:3])

    @cached_property
    def loaded(self) -> int:
        return len(self.writes) if self.opcode.startswith("ld.") and self.latency > _USUAL_LATENCY else 0


def scheduled(ptx: str, registers: Mapping[str, int]) -> str:
    """Takes PTX without comments. The `registers` that ptxas gave each kernel bound its loads under way."""
    return "\n".join(_lines(ptx, registers)) + "\n"


def _lines(ptx: str, registers: Mapping[str, int]) -> Iterator[str]:
    run: list[_Instruction] = []
    room = 0
    for line in filter(str.strip, ptx.splitlines()):
        if instruction := _block(line) or _movable(line):
            run.append(instruction)
            continue
        yield from (each.text for each in _ordered(run, room))
        yield line
        run = []
        if entry := _ENTRY.search(line):
            room = registers.get(entry[1], 0) - _OTHER_REGISTERS
    yield from (each.text for each in run)


def _movable(line: str) -> _Instruction | None:
    """Whatever is not known to be safe to move stays where it is, and nothing moves across it."""
    if not (match := _STATEMENT.fullmatch(line)) or _ORDERED.search(line):
        return None
    guard, opcode, first, rest = match.groups("")
    if opcode.partition(".")[0] not in _MOVABLE:
        return None
    # A name without % is a symbol, or a register of an inline block that these sets would miss.
    if _NAME.search(re.sub(r"\[[^%\]]*\]", "", first + rest)) and opcode[:3] != "mov":
        return None
    if opcode.startswith("st."):
        return _Instruction(line, opcode, set(), set(_REGISTER.findall(line)))
    writes = set(_REGISTER.findall(first))
    return _Instruction(line, opcode, writes, set(_REGISTER.findall(guard + rest))) if writes else None


def _block(line: str) -> _Instruction | None:
    """Inline arithmetic in braces, with registers of its own, moves as one."""
    if not (inside := re.fullmatch(r"\s*\{((?:[^;]*;)+)\s*\}\s*", line)) or _ORDERED.search(line):
        return None
    writes: set[str] = set()
    for statement in re.findall(r"[^;]*;", re.sub(r"\.reg[^;]*;", "", inside[1])):
        if not (match := _STATEMENT.fullmatch(statement)) or match[2].partition(".")[0] not in _ARITHMETIC:
            return None
        writes.update(_REGISTER.findall(match[3]))
    # A name without % may belong to a block around this one.
    own = set(_NAME.findall(" ".join(re.findall(r"\.reg[^;]*;", line))))
    used = set(_NAME.findall(re.sub(r"[{;]\s*[a-z]\w*\.", ".", line)))
    return _Instruction(line, "", writes, set(_REGISTER.findall(line))) if writes and used <= own else None


def _link(run: list[_Instruction]) -> None:
    writer: dict[str, _Instruction] = {}
    readers: dict[str, list[_Instruction]] = {}
    for each in run:
        is_store = not each.writes
        reads, writes = each.reads | each.spaces, each.spaces if is_store else each.writes
        for name in writes:
            each.waits_for.update(dict.fromkeys(readers.pop(name, []), 0))
        for name in (reads | writes) & writer.keys():
            each.waits_for[writer[name]] = writer[name].latency
            writer[name].users.add(each)
        for name in reads - writes:
            readers.setdefault(name, []).append(each)
        writer.update(dict.fromkeys(writes, each))
    for each in reversed(run):
        each.path = max(each.path, each.latency)
        for earlier, cycles in each.waits_for.items():
            earlier.path = max(earlier.path, cycles + each.path)


def _ordered(run: list[_Instruction], room: int) -> Iterator[_Instruction]:
    """List scheduling: of what can issue soonest, the start of the longest chain goes first."""
    _link(run)
    issued: dict[_Instruction, int] = {}
    held: list[_Instruction] = []
    left, now = list(run), 0

    def rank(each: _Instruction) -> tuple[bool, int, int]:
        crowded = bool(each.loaded) and each.loaded + sum(load.loaded for load in held) > room
        ready = max((issued[earlier] + cycles for earlier, cycles in each.waits_for.items()), default=0)
        return crowded, max(ready, now), -each.path

    while left:
        chosen = min((each for each in left if each.waits_for.keys() <= issued.keys()), key=rank)
        issued[chosen] = now = rank(chosen)[1]
        now += 1
        left.remove(chosen)
        held = [load for load in (*held, chosen) if load.loaded and not load.users <= issued.keys()]
        yield chosen

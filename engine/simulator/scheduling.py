"""Puts PTX in the order that the assembler gave its machine code.

The simulator issues PTX as it is written. The card runs what ptxas made of it, in which some loads start
long before their place in the source, and others wait for a free register.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_STATEMENT = re.compile(r"\s*(@!?%\w+\s+)?([a-z][\w.:]*)\s+(\{[^}]*\}|[^,;]*)([^;]*);\s*")
_REGISTER = re.compile(r"%\w+")
_NAME = re.compile(r"(?<![\w%.])[A-Za-z_$][\w$]*")
_ARITHMETIC = {
    "abs", "add", "and", "bfe", "bfi", "brev", "clz", "cos", "cvt", "cvta", "div", "ex2", "fma", "lg2", "mad",
    "max", "min", "mov", "mul", "neg", "not", "or", "popc", "prmt", "rcp", "rem", "rsqrt", "selp", "setp",
    "shf", "shl", "shr", "sin", "sqrt", "sub", "tanh", "xor",
}  # fmt: skip
_ORDERED = re.compile(r"\.(volatile|relaxed|acquire|release|cc)\b|%(clock|globaltimer)")
_WRITABLE = {"global", "shared", "local"}
_LANES = "lanes"
"""A made-up register that shuffles and barriers both write, so that they keep their order."""
_OPERAND = " // operand"
"""Tells the plug-in that this constant is read by the instruction that uses it."""
_DEBUGGING = re.compile(r"\s*(\.(loc|file)\s.*)?")
_LISTED = re.compile(r'//## File "[^"]*", line (\d+)|/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?(\w+)')


@dataclass(eq=False)
class _Instruction:
    text: str
    writes: set[str]
    reads: set[str]
    """The registers and memory spaces that it reads."""
    place: int | None = None
    """Its position in the machine code, or None if the assembler merged it into another or dropped it."""
    after: list["_Instruction"] = field(default_factory=list)


def scheduled(ptx: str, listing: str) -> str:
    """Reorders PTX without comments, given its disassembly with the PTX line of each instruction."""
    assembled = _assembled(listing)
    lines: list[str] = []
    run: list[_Instruction] = []
    for number, line in enumerate(re.split(r"\.section\s+\.debug", ptx)[0].split("\n"), start=1):
        if _DEBUGGING.fullmatch(line):
            continue
        if instruction := None if _ORDERED.search(line) else _block(line) or _movable(line):
            _place(instruction, assembled.get(number, []))
            run.append(instruction)
        else:
            lines += [*_ordered(run), line]
            run = []
    return "\n".join([*lines, *_ordered(run), ""])


def _assembled(listing: str) -> dict[int, list[tuple[int, str]]]:
    """Returns, for each line of the PTX, the position and opcode of each of its machine instructions."""
    found: dict[int, list[tuple[int, str]]] = {}
    line = 0
    for place, (number, opcode) in enumerate(_LISTED.findall(listing)):
        if number:
            line = int(number)
        else:
            found.setdefault(line, []).append((place, opcode))
    return found


def _place(instruction: _Instruction, assembled: list[tuple[int, str]]) -> None:
    """Places an instruction at its load, or else at its last machine instruction.

    The first one may only load an immediate.
    """
    loads = [place for place, opcode in assembled if opcode in ("LDG", "LDS", "LDC")]
    is_load = re.search(r"\bld\.", instruction.text)
    instruction.place = max(loads if is_load else (place for place, _ in assembled), default=None)
    if "ld.const" in instruction.text and not loads:
        instruction.text += _OPERAND


def _movable(line: str) -> _Instruction | None:
    """Parses an instruction that is safe to move. Any other stays in place, and nothing moves across it."""
    if not (match := _STATEMENT.fullmatch(line)):
        return None
    guard, opcode, first, rest = match.groups("")
    name, *qualifiers = opcode.split(".")
    # A name without % is a symbol, or a register of an inline block that these sets would miss.
    if _NAME.search(re.sub(r"\[[^%\]]*\]", "", first + ("" if name == "mov" else rest))):
        return None
    targets, sources = set(_REGISTER.findall(first)), set(_REGISTER.findall(guard + rest))
    spaces = {*_WRITABLE, "const", "param"}.intersection(qualifiers) or _WRITABLE
    if name == "st":
        return _Instruction(line, spaces, targets | sources)
    if name == "ld":
        return _Instruction(line, targets, sources if "nc" in qualifiers else sources | spaces)
    if name == "shfl":
        return _Instruction(line, targets | {_LANES}, sources)
    if opcode == "bar.sync":
        return _Instruction(line, _WRITABLE | {_LANES}, targets | sources)
    return _Instruction(line, targets, sources) if name in _ARITHMETIC else None


def _block(line: str) -> _Instruction | None:
    """Parses a block of inline arithmetic with registers of its own, which moves as one instruction."""
    if not (inside := re.fullmatch(r"\s*\{((?:[^;]*;)+)\s*\}\s*", line)):
        return None
    writes: set[str] = set()
    for statement in re.findall(r"[^;]*;", re.sub(r"\.reg[^;]*;", "", inside[1])):
        if not (match := _STATEMENT.fullmatch(statement)) or match[2].partition(".")[0] not in _ARITHMETIC:
            return None
        writes.update(_REGISTER.findall(match[3]))
    # A name without % may belong to a block around this one.
    own = set(_NAME.findall(" ".join(re.findall(r"\.reg[^;]*;", line))))
    used = set(_NAME.findall(re.sub(r"[{;]\s*[a-z]\w*\.", ".", line)))
    return _Instruction(line, writes, set(_REGISTER.findall(line))) if used <= own else None


def _link(run: list[_Instruction]) -> None:
    writer: dict[str, _Instruction] = {}
    readers: dict[str, list[_Instruction]] = {}
    for each in run:
        for name in sorted(each.reads | each.writes):
            each.after += [writer[name]] if name in writer else []
            if name in each.writes:
                each.after += readers.pop(name, [])
                writer[name] = each
            else:
                readers.setdefault(name, []).append(each)


def _ordered(run: list[_Instruction]) -> Iterator[str]:
    """Yields instructions by position, each preceded by those of its dependencies that are not yet placed."""
    _link(run)
    done: set[_Instruction] = set()
    stack = sorted(run, key=lambda each: (each.place is None, each.place))[::-1]
    while stack:
        if missing := [earlier for earlier in stack[-1].after if earlier not in done]:
            stack += missing[::-1]
        elif (ready := stack.pop()) not in done:
            done.add(ready)
            yield ready.text

"""Generates the kernel for a batch of constant walks: a stub for each address, and blocks of code."""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.devices.constant_walk import (
    CODE_BLOCK,
    CODE_BYTES,
    INSTRUCTION_BYTES,
    WORD,
    Accesses,
    Path,
)
from gematlas.engine.devices.cuda.compiler import Binary, build, read_source
from gematlas.engine.devices.cuda.constant_audit import (
    FETCH_BYTES,
    KERNEL,
    USER_BANK,
    Code,
    Target,
    audit,
    calling_loop,
    split,
)
from gematlas.engine.devices.cuda.sass import format_listing
from gematlas.engine.devices.device import UnsupportedError

_OPERANDS_UNUSED_FROM = 90
"""From here on ptxas turns every constant operand into a load, though the machine still has them."""
_OPERANDS_GONE_FROM = 100
_ALWAYS = ((Path.CONTROL, 0), (Path.INDEXED, 0))
_FETCH_INSTRUCTIONS = FETCH_BYTES // INSTRUCTION_BYTES
_BLOCK_INSTRUCTIONS = CODE_BLOCK // INSTRUCTION_BYTES
# An unpredicated LOP3 with a literal: its opcode, two registers, and a literal that reads as bank and offset.
_LITERAL_XOR = re.compile(rb"\x12\x78..(?=\x00.[\xc0-\xff]\x00)", re.DOTALL)
_OPERAND_IS_CONSTANT = 0x02


@dataclass(frozen=True)
class WalkKernel:
    binary: Binary
    stubs: dict[Target, int]
    """Each stub's distance from the first, in instructions."""
    first_block: int
    listing: str

    def steps(self, accesses: Accesses) -> NDArray[np.int64]:
        """Encodes each access as kernels/constant_walk.cu reads it."""
        paths, offsets = accesses.T
        callees = self.first_block + offsets // INSTRUCTION_BYTES
        for (path, offset), callee in self.stubs.items():
            callees[(paths == path) & (((path, offset) in _ALWAYS) | (offsets == offset))] = callee
        return np.asarray(callees << 16 | np.where(paths == Path.INDEXED, offsets, 0))


def require(path: Path, architecture: int) -> None:
    if path is Path.IMMEDIATE and architecture >= _OPERANDS_GONE_FROM:
        raise UnsupportedError(f"instructions of sm_{architecture} take no constants as operands")


def generate(targets: Iterable[Target], blocks: int, architecture: int) -> WalkKernel:
    """Builds and audits a kernel with stubs for CONTROL, INDEXED and the targets, and this many blocks."""
    stubs = [*_ALWAYS, *sorted(set(targets) - set(_ALWAYS))]
    for path, _ in stubs:
        require(path, architecture)
    caller, lengths = _lengths(architecture)
    padding = {path: -length % _FETCH_INSTRUCTIONS for path, length in lengths.items()}
    before_blocks = caller + sum(lengths[path] + padding[path] for path, _ in stubs)
    binary = _build(stubs, blocks, architecture, -before_blocks % _BLOCK_INSTRUCTIONS, padding)
    (code,) = binary.kernels.values()
    audit(code, stubs, blocks)
    kernel, callees = split(code)
    entries = [(callee[0].address - callees[0][0].address) // INSTRUCTION_BYTES for callee in callees]
    return WalkKernel(
        binary,
        dict(zip(stubs, entries, strict=False)),
        entries[len(stubs)] if blocks else 0,
        _abridged(kernel, stubs, callees),
    )


@cache
def _lengths(architecture: int) -> tuple[int, dict[Path, int]]:
    """Counts the instructions before the first stub and in each kind of stub, without padding."""
    stubs = [*_ALWAYS, (Path.UNIFORM, WORD)]
    if architecture < _OPERANDS_GONE_FROM:
        stubs.append((Path.IMMEDIATE, WORD))
    kernel, callees = split(*_build(stubs, 0, architecture, 0, {}).kernels.values())
    return len(kernel), {path: len(callee) for (path, _), callee in zip(stubs, callees, strict=False)}


def _build(
    stubs: Sequence[Target], blocks: int, architecture: int, spacer: int, padding: dict[Path, int]
) -> Binary:
    # ptxas lays callees out in the order of their names.
    names = [f"callee_{number:04}" for number in range(1 + len(stubs) + blocks)]
    lines = [read_source("common", KERNEL), f"SPACER({names[0]}, {_idle(spacer)})"]
    for name, (path, offset) in zip(names[1:], stubs, strict=False):
        lines.append(f"STUB({name}, {_value(path, offset, architecture)}, {_idle(padding.get(path, 0))})")
    lines += [f"BLOCK({name})" for name in names[1 + len(stubs) :]]
    lines.append(f"__device__ Callee callees[] = {{{', '.join([*names[1:], names[0]])}}};")
    source = "\n".join(lines)
    patched = architecture >= _OPERANDS_UNUSED_FROM and any(path is Path.IMMEDIATE for path, _ in stubs)
    # A name of its own keeps each kernel's listing apart in the atlas.
    named = f"#define {KERNEL} {KERNEL}_{zlib.crc32(source.encode()):08x}\n{source}"
    return build(named, architecture, _literals_to_operands if patched else bytes)


def _idle(instructions: int) -> str:
    return '"' + "pmevent 1;" * instructions + '"'


def _value(path: Path, offset: int, architecture: int) -> str:
    constant, has_operands = f"bank[{offset // WORD}]", architecture < _OPERANDS_UNUSED_FROM
    match path:
        case Path.INDEXED:
            return "*(const u32*)((const char*)bank + operand)"
        case Path.IMMEDIATE:
            return f"operand ^ {constant if has_operands else hex(USER_BANK << 22 | offset << 6)}"
        case Path.UNIFORM:
            # Where ptxas prefers an operand, only arithmetic that is itself uniform brings out a ULDC.
            return f"operand ^ ({constant} >> 1)" if has_operands else f"operand ^ {constant}"
        case _:
            return "operand"


def _literals_to_operands(cubin: bytes) -> bytes:
    """Sets the one bit by which `LOP3 R, R, literal` differs from `LOP3 R, R, c[bank][offset]`.

    The audit then reads the result back from the disassembly, like any other stub.
    """
    changed = bytearray(cubin)
    for found in _LITERAL_XOR.finditer(cubin):
        if found.start() % INSTRUCTION_BYTES == 0:
            changed[found.start() + 1] |= _OPERAND_IS_CONSTANT
    return bytes(changed)


def _abridged(kernel: Code, stubs: Sequence[Target], callees: Sequence[Code]) -> str:
    """Lists the calling loop, one stub of each kind, the access of every other stub, and two blocks."""
    parts = ["// The loop that calls the stubs and blocks", format_listing(calling_loop(kernel))]
    shown: set[Path] = set()
    for (path, _), stub in zip(stubs, callees, strict=False):
        if path in shown:
            parts.append(format_listing(item for item in stub if "c[" in item.operands))
        else:
            parts += [f"// A stub for {path.name}, then the access of any others", format_listing(stub)]
            shown.add(path)
    if blocks := callees[len(stubs) :]:
        ends = [*blocks[0][:4], *blocks[0][-2:], blocks[-1][0], blocks[-1][-1]]
        parts += [f"// The first and last of {len(blocks)} blocks, all alike", format_listing(ends)]
    return "\n".join(parts)


def generate_code_blocks(architecture: int) -> WalkKernel:
    """Builds the kernel that walks through code. It is the same for every probe."""
    return generate([], CODE_BYTES // CODE_BLOCK, architecture)

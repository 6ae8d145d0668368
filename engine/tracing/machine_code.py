"""What a kernel's cubin says that the callbacks do not: opcodes, cache operators, source lines, registers."""

import ctypes
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.traces.instructions.flow import JUMPS
from gematlas.atlas_data.traces.instructions.model import SassInstruction
from gematlas.atlas_data.traces.kernel import Access, EvictionPriority, Instruction
from gematlas.engine.devices.cuda import sass
from gematlas.engine.devices.cuda.compiler import disassemble

_SOURCE_OR_ADDRESS = re.compile(
    r'//## File "(?P<file>[^"]*)", line (?P<line>\d+)|^\s*/\*(?P<pc>[0-9a-f]{4,})\*/', re.M
)
_LABEL_OR_ADDRESS = re.compile(r"^\s*(?P<label>[.$\w]+):|^\s*/\*[0-9a-f]{4,}\*/", re.M)
_TARGETS = re.compile(r'`\(([.$\w]+)\)|BRANCH_TARGETS ([^"]*)"')
_WITH_TARGETS = (*JUMPS, "BSSY", "WARPSYNC")
"""The instructions whose labels matter to a path. Those of the last two say where lanes meet again."""
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_SYMBOL_TABLE, _FUNCTION = 2, 2
_REGISTER_COUNT, _SIZED_ATTRIBUTE = 0x2F, 4

TENSOR_STORES = ("UTMASTG", "UTMAREDG")
_WITHOUT_CALLBACK = {
    "texture fetches": ("TEX", "TLD", "TLD4", "TXD"),
    "surface accesses": ("SULD", "SUST", "SUATOM", "SURED"),
    "TMA prefetches": ("UTMAPF", "UBLKPF"),
}
_LOAD_OPERATORS = {
    "BYPASS": Operator.LD_CG,
    "STRONG.GPU": Operator.LD_CG,
    "STRONG.SYS": Operator.LD_CV,
    "MMIO": Operator.LD_CV,
    "NA": Operator.LD_NO_ALLOCATE,
    "EF": Operator.LD_CS,
    "LU": Operator.LD_LU,
    "EL": Operator.LD_EVICT_LAST,
    "CONSTANT": Operator.LD_NC,
}
_STORE_OPERATORS = {"STRONG.GPU": Operator.ST_CG, "STRONG.SYS": Operator.ST_WT, "EF": Operator.ST_CS}
"""By SASS modifier. The first one that an opcode has decides."""


@dataclass(frozen=True)
class MachineCode:
    registers: int = 0
    """Of one thread."""
    opcodes: dict[int, str] = field(default_factory=dict)
    sources: dict[int, str] = field(default_factory=dict)
    spills: bool = False
    """Whether it spills registers to local memory. The Sanitizer API leaves those instructions unpatched."""
    listing: tuple[SassInstruction, ...] = ()

    def find(self, mnemonics: tuple[str, ...]) -> list[int]:
        """The addresses of the instructions of these kinds."""
        return [pc for pc, opcode in self.opcodes.items() if opcode.partition(".")[0] in mnemonics]

    def unrecorded(self) -> list[str]:
        """The kinds of access in this code that raise no callback and cannot be estimated."""
        kinds = [kind for kind, mnemonics in _WITHOUT_CALLBACK.items() if self.find(mnemonics)]
        return kinds + ["register spills"] * self.spills

    def instruction(self, pc: int, access: Access, estimated: bool) -> Instruction:
        opcode = self.opcodes.get(pc, "")
        if access in (Access.STORE, Access.LOCAL_STORE):
            operators, plain = _STORE_OPERATORS, Operator.ST_WB
        elif access in (Access.LOAD, Access.LOCAL_LOAD, Access.ASYNC_COPY):
            operators, plain = _LOAD_OPERATORS, Operator.LD_CA
        else:
            operators, plain = {}, Operator.ST_CG if access is Access.TMA_STORE else Operator.LD_CG
        operator = next((found for word, found in operators.items() if f".{word}." in f"{opcode}."), plain)
        priority = EvictionPriority.FIRST if ".EF." in f"{opcode}." else EvictionPriority.NORMAL
        text = opcode or f"{access.name.lower().replace('_', ' ')} in a called function"
        return Instruction(pc, text, access, operator, priority, self.sources.get(pc, ""), estimated)


def machine_code(cubin: bytes, name: str) -> MachineCode:
    """Raises LookupError if the cubin lacks the kernel, and DeviceError if it cannot be disassembled."""
    sections = dict(_sections(cubin))
    symbols = [
        index
        for index, (label, kind, *_) in enumerate(_SYMBOL.iter_unpack(sections[".symtab"]))
        if kind & 15 == _FUNCTION and sections[".strtab"].startswith(name.encode() + b"\0", label)
    ]
    # A library's cubin can hold hundreds of kernels, so only this one is disassembled.
    listing = disassemble(cubin, "--print-line-info", "--cuda-function-index", str(symbols[0]))
    # cuBLAS's kernels lack the label that other listings begin a kernel with, so we go by the section.
    own = listing.split(f".section\t.text.{name},")[1].partition(".section\t")[0]
    sources, source = {}, ""
    for found in _SOURCE_OR_ADDRESS.finditer(own):
        if found["pc"]:
            sources[int(found["pc"], 16)] = source
        else:
            source = f"{PurePath(found['file']).name}:{found['line']}"
    code = sass.parse_listing(f".text.{name}:\n{own}")[name]
    opcodes = {item.address: item.opcode for item in code}
    registers = dict(_register_counts(sections[".nv.info"]))[symbols[0]]
    return MachineCode(registers, opcodes, sources, '(*"SpillRefill"' in own, _with_targets(code, own))


def _with_targets(code: list[sass.Instruction], listing: str) -> tuple[SassInstruction, ...]:
    labels, number = {}, 0
    for found in _LABEL_OR_ADDRESS.finditer(listing):
        if found["label"]:
            labels[found["label"]] = number
        else:
            number += 1

    def targets(item: sass.Instruction) -> tuple[int, ...]:
        named = _TARGETS.findall(item.operands) if item.mnemonic in _WITH_TARGETS else []
        names = [name.strip() for one, several in named for name in (one or several).split(",")]
        return tuple(dict.fromkeys(labels[name] for name in names if labels.get(name, number) < number))

    return tuple(SassInstruction(item.predicate, item.opcode, item.operands, targets(item)) for item in code)


def _sections(cubin: bytes) -> Iterator[tuple[str, bytes]]:
    if not cubin.startswith(b"\x7fELF"):
        raise LookupError("the driver gave no cubin")
    table, count, names = struct.unpack_from("<Q12xHH", cubin, 40)
    headers = [_SECTION.unpack_from(cubin, table + index * _SECTION.size) for index in range(count)]
    for label, _, _, _, start, size, *_ in headers:
        at = headers[names][4] + label
        if (name := cubin[at : cubin.index(b"\0", at)].decode()) in (".symtab", ".strtab", ".nv.info"):
            yield name, cubin[start : start + size]


def _register_counts(attributes: bytes) -> Iterator[tuple[int, int]]:
    """Yields a function's symbol and its registers, from the section `.nv.info`."""
    at = 0
    while at < len(attributes):
        form, attribute, size = struct.unpack_from("<BBH", attributes, at)
        if attribute == _REGISTER_COUNT:
            yield struct.unpack_from("<II", attributes, at + 4)
        at += 4 + (size if form == _SIZED_ATTRIBUTE else 0)


@cache
def demangled(name: str) -> str:
    """A C++ name as its author wrote it. Any other name stays as it is."""
    with suppress(OSError):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = ctypes.c_char_p
        if name.startswith("_Z") and (
            plain := demangle(name.encode(), None, None, ctypes.byref(ctypes.c_int()))
        ):
            return str(plain.decode()).removeprefix("void ")
    return name

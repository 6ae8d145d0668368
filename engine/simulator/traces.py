"""Writes synthetic SASS traces in the text format of Accel-Sim's tracer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

GLOBAL_BASE = 0x7F00_0000_0000
SHARED_BASE = 0x7E00_0000_0000
_LOCAL_BASE = SHARED_BASE + (1 << 24)
_ONE_THREAD, _ALL_THREADS = "00000001", "ffffffff"

LOAD, LOAD_PAST_L1, STORE, ATOMIC = "LDG.E", "LDG.E.STRONG.GPU", "STG.E", "ATOMG.E.ADD"
SHARED_LOAD, CONSTANT_LOAD = "LDS", "LDC"
WIDE_BYTES = 32 * 16
"""The bytes that a warp moves with one instruction of a stream."""
WAIT = f"{_ONE_THREAD} 1 R2 IADD3 1 R2 0"
"""An instruction that waits for the last load of a pointer chase."""


def chained(opcode: str, addresses: Iterable[int]) -> list[str]:
    """Builds a pointer chase: one thread's accesses, each of which waits for the previous load."""
    operands = f"0 {opcode} 1 R2" if opcode == STORE else f"1 R2 {opcode} 1 R2"
    return [f"{_ONE_THREAD} {operands} 4 1 {address:#x} 4" for address in addresses]


def streamed(opcode: str, addresses: Iterable[int]) -> list[str]:
    """Builds a warp's 16-byte accesses from each address on, with up to eight loads in flight."""
    wide = opcode.replace(".E", ".E.128")
    return [
        f"{_ALL_THREADS} {'0' if opcode == STORE else f'1 R{4 + turn % 8}'} {wide} 1 R0 16 1 {address:#x} 16"
        for turn, address in enumerate(addresses)
    ]


@dataclass(frozen=True)
class Kernel:
    blocks: Sequence[Sequence[Sequence[str]]]
    """The instructions of each warp of each block. With a block for every SM, block n runs on SM n."""
    shared_bytes: int = 0
    pcs: Sequence[int] = range(0, 1 << 32, 16)
    """The address of each of a warp's instructions, and of its EXIT."""

    def text(self, number: int) -> str:
        lines = [
            f"-kernel name = synthetic_{number}",
            f"-kernel id = {number}",
            f"-grid dim = ({len(self.blocks)},1,1)",
            f"-block dim = ({32 * len(self.blocks[0])},1,1)",
            f"-shmem = {self.shared_bytes}",
            "-nregs = 32",
            # The simulator refuses version 90.
            "-binary version = 80",
            "-cuda stream id = 0",
            f"-shmem base_addr = {SHARED_BASE:#x}",
            f"-local mem base_addr = {_LOCAL_BASE:#x}",
            "-accelsim tracer version = 4",
            "#",
        ]
        for block, warps in enumerate(self.blocks):
            lines += ["#BEGIN_TB", f"thread block = {block},0,0"]
            for warp, steps in enumerate(warps):
                whole = [*steps, f"{_ALL_THREADS} 0 EXIT 0 0"]
                lines += [f"warp = {warp}", f"insts = {len(whole)}"]
                lines += [f"{self.pcs[index]:04x} {step} 0" for index, step in enumerate(whole)]
            lines.append("#END_TB")
        return "\n".join(lines) + "\n"


def on_sms(steps: Mapping[int, Sequence[str]], sms: int, shared_bytes: int = 0) -> Kernel:
    """Builds a kernel with one warp on each of the given SMs. The other SMs' blocks exit at once."""
    return Kernel([[steps.get(sm, [])] for sm in range(sms)], shared_bytes)


def write_traces(kernels: Sequence[Kernel], folder: Path) -> Path:
    """Writes the traces, and returns the path of the kernel list that the simulator's -trace takes."""
    names = [f"kernel-{number + 1}.traceg" for number in range(len(kernels))]
    for number, (name, kernel) in enumerate(zip(names, kernels, strict=True), start=1):
        (folder / name).write_text(kernel.text(number))
    (listing := folder / "kernelslist.g").write_text("".join(f"{name}\n" for name in names))
    return listing

"""The header of a kernel's trace. Its resources give the simulator the occupancy that the card had."""

from gematlas.atlas_data.traces.instructions.model import WARP_LANES, Recording
from gematlas.atlas_data.traces.kernel import Kernel
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.units import KIB

_SM_REGISTERS, _SCHEDULERS = 65536, 4
_CARD_REGISTER_UNIT, _SIMULATOR_REGISTER_UNIT, _SHARED_UNIT = 8, 4, 128
_RESERVED_SHARED_BYTES = KIB
"""CUDA takes this for each block, from sm_80 on."""


def header(kernel: Kernel, recording: Recording, number: int) -> str:
    shared_bytes = kernel.shared_bytes + _RESERVED_SHARED_BYTES * (recording.architecture >= 80)
    fields = {
        "kernel name": one_line(kernel.name).strip() or "unnamed",
        "kernel id": number,
        "grid dim": "({},{},{})".format(*kernel.grid),
        "block dim": "({},{},{})".format(*recording.block),
        "shmem": _round_up(shared_bytes, _SHARED_UNIT),
        "nregs": _registers(kernel, recording),
        "binary version": 80,
        "cuda stream id": 0,
        "accelsim tracer version": 4,
        "enable lineinfo": 0,
    }
    columns = "PC mask dest_num [reg_dests] opcode src_num [reg_srcs] mem_width [mode addresses] [imm]"
    return (
        "".join(f"-{name} = {value}\n" for name, value in fields.items()) + f"\n#traces format = {columns}\n"
    )


def _registers(kernel: Kernel, recording: Recording) -> int:
    """The card gives out registers for each scheduler, and the simulator for the whole SM."""
    registers = _round_up(max(recording.registers, 1), _CARD_REGISTER_UNIT)
    threads = _round_up(kernel.threads, WARP_LANES)
    warps_on_card = _SM_REGISTERS // _SCHEDULERS // (registers * WARP_LANES) * _SCHEDULERS
    blocks = max(warps_on_card * WARP_LANES // threads, kernel.resident)
    if _SM_REGISTERS // (threads * registers) <= blocks:
        return registers
    more = _round_up(_SM_REGISTERS // (threads * (blocks + 1)) + 1, _SIMULATOR_REGISTER_UNIT)
    return more if _SM_REGISTERS // (threads * more) == blocks else registers


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit

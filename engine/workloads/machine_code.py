"""Compiles a workload's source for a card."""

from gematlas.engine.devices.cuda.compiler import cubin, disassemble
from gematlas.engine.devices.cuda.sass import Instruction, parse_listing


def machine_code(source: str, architecture: int) -> bytes:
    """Returns the cubin. Only the architecture's own target, such as sm_90a, has wgmma."""
    specific = [f"--gpu-architecture=sm_{architecture}a"] if "wgmma." in source else []
    return cubin(source, architecture, *specific)


def listing(source: str, architecture: int) -> dict[str, list[Instruction]]:
    return parse_listing(disassemble(machine_code(source, architecture)))

"""Compiles a workload to the PTX that the simulator runs, and finds its registers and shared memory."""

import re
from dataclasses import dataclass
from functools import cache

from gematlas.engine.devices.cuda import compiler
from gematlas.engine.simulator.installation import SimulatorError
from gematlas.engine.simulator.scheduling import scheduled


@dataclass(frozen=True)
class Resources:
    registers: int
    shared_bytes: int


@dataclass(frozen=True)
class Program:
    ptx: str
    kernels: dict[str, Resources]


@cache
def compile_program(source: str, architecture: int) -> Program:
    ptx, report, listing = compiler.ptx(source, architecture)
    kernels = {}
    for name, used in re.findall(r"entry function '(\w+)'.*?Used ([^\n]*)", report, re.DOTALL):
        shared = re.search(r"(\d+) bytes smem", used)
        kernels[name] = Resources(int(used.split()[0]), int(shared[1]) if shared else 0)
    if not kernels:
        raise SimulatorError(f"NVRTC did not say how many registers the kernels use:\n{report}")
    return Program(scheduled(for_simulator(ptx), listing), kernels)


def for_simulator(ptx: str) -> str:
    """Removes what the simulator's parser cannot read, and keeps every line's number."""
    ptx = re.sub(r"//.*", "", ptx)
    # Its parser predates these attributes of a parameter.
    return re.sub(r"\.ptr(\s+\.\w+)?\s+\.align\s+\d+", "", ptx)

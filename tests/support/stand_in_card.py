"""Sets up the stand-in for the driver and the card on which `gematlas trace` is tested."""

import subprocess
from pathlib import Path

from gematlas.engine.devices.cuda import compiler

SUPPORT = Path(__file__).parent
SOURCE = """
extern "C" __global__ void first(float* x) { x[threadIdx.x] += 1; }
extern "C" __global__ void second(float* x) { x[threadIdx.x] *= 2; }
template <int N> __global__ void scale(float* x) { x[threadIdx.x] *= N; }
template __global__ void scale<3>(float*);
"""


def build(folder):
    """Compiles the stand-in driver, and a cubin with the kernels `first`, `second` and `scale<3>`."""
    library = folder / "libcuda.so.1"
    subprocess.run(["g++", "-shared", "-fPIC", "-o", library, SUPPORT / "stand_in_driver.cc"], check=True)
    (folder / "kernels.cubin").write_bytes(compiler.cubin(SOURCE, 90))
    return folder


def install(built, working_folder, monkeypatch):
    """Makes child processes use the stand-in. A program in the working folder can then import `card`."""
    monkeypatch.setenv("GEMATLAS_SANITIZER_LIBRARY", str(built / "libcuda.so.1"))
    monkeypatch.setenv("STAND_IN_CUBIN", str(built / "kernels.cubin"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(built))
    (working_folder / "card.py").symlink_to(SUPPORT / "traced_program.py")

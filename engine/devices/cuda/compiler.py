"""Compiles CUDA source and disassembles the machine code. It needs no GPU."""

import hashlib
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from gematlas.atlas_data.util.folders import cache_folder
from gematlas.engine.devices.cuda.sass import Instruction, parse_listing
from gematlas.engine.devices.device import DeviceError, LaunchError

INSTALL_HINT = (
    "Install GemAtlas in a fresh environment with its `cuda13` extra, "
    "or `cuda12` for a driver older than 580."
)

_making: dict[str, threading.Lock] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Binary:
    cubin: bytes
    kernels: dict[str, list[Instruction]]


def read_source(*names: str) -> str:
    """Returns the named files of kernels/ as one source."""
    folder = resources.files("gematlas.kernels")
    return "\n".join(f'#line 1 "{name}.cu"\n' + (folder / f"{name}.cu").read_text("utf-8") for name in names)


def nvrtc_version() -> str:
    return "{}.{}".format(*_call("nvrtcVersion"))


def cubin(source: str, architecture: int, *options: str) -> bytes:
    """Returns the machine code for sm_`architecture`."""
    return _cached(
        f"{nvrtc_version()} {architecture} {options} {source}".encode(),
        lambda: _compile(source, architecture, ("CUBIN",), *map(str.encode, options)),
    )


def ptx(source: str, architecture: int) -> tuple[str, str, str]:
    """Returns the PTX, the assembler's report of each kernel's resources, and the SASS by line of PTX."""
    options = (b"--ptxas-options=-v", b"-lineinfo")

    def make() -> bytes:
        outputs = _compile(source, architecture, ("PTX", "ProgramLog", "CUBIN"), *options)
        texts, magic, rest = outputs.partition(b"\x7fELF")
        return texts + disassemble(magic + rest, "--print-line-info-ptx").encode()

    made = _cached(f"{nvrtc_version()} PTX {architecture} {options} {source}".encode(), make)
    code, report, listing = filter(None, made.decode(errors="replace").split("\0"))
    return code, report, listing


def build(source: str, architecture: int, patch: Callable[[bytes], bytes] = bytes) -> Binary:
    """Compiles the source, applies `patch` to the machine code, and disassembles the result."""
    code = patch(cubin(source, architecture))
    return Binary(code, parse_listing(_cached(code, lambda: disassemble(code).encode()).decode()))


def _cached(recipe: bytes, make: Callable[[], bytes]) -> bytes:
    """Takes what `make` gives from the user's cache. Threads that ask for the same wait for the first."""
    key = hashlib.sha256(recipe).hexdigest()
    with _making.setdefault(key, threading.Lock()):
        entry = cache_folder() / "kernels" / key
        with suppress(OSError, ValueError):
            digest, content = entry.read_bytes().split(b"\n", 1)
            if hashlib.sha256(content).hexdigest().encode() == digest:
                return content
        content = make()
        # The cache only saves time, so a read-only home is no failure, and the digest exposes a torn write.
        with suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.write_bytes(f"{hashlib.sha256(content).hexdigest()}\n".encode() + content)
        return content


@cache
def _nvrtc() -> Any:
    try:
        with _loading:
            from cuda.bindings import nvrtc

            nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f"The CUDA compiler NVRTC cannot be loaded. {INSTALL_HINT}") from error
    return nvrtc


def _call(function: str, *arguments: Any) -> list[Any]:
    status, *results = getattr(_nvrtc(), function)(*arguments)
    if status != 0:
        raise DeviceError(f"{function} failed with {status.name}.")
    return list(results)


def _compile(source: str, architecture: int, outputs: tuple[str, ...] = ("CUBIN",), *more: bytes) -> bytes:
    if architecture not in _call("nvrtcGetSupportedArchs")[0]:
        raise DeviceError(f"NVRTC {nvrtc_version()} cannot compile for this card's sm_{architecture}.")
    (program,) = _call("nvrtcCreateProgram", source.encode(), b"probe.cu", 0, [], [])
    try:
        options = [b"--std=c++17", *more]
        if not any(option.startswith(b"--gpu-architecture") for option in more):
            options.append(f"--gpu-architecture=sm_{architecture}".encode())
        if _nvrtc().nvrtcCompileProgram(program, len(options), options)[0] != 0:
            log = _fetch(program, "ProgramLog").decode(errors="replace").rstrip("\0\n")
            raise LaunchError(f"A kernel does not compile for sm_{architecture}:\n{log}")
        return b"".join(_fetch(program, output) for output in outputs)
    finally:
        _call("nvrtcDestroyProgram", program)


def _fetch(program: Any, what: str) -> bytes:
    content = bytearray(_call(f"nvrtcGet{what}Size", program)[0])
    _call(f"nvrtcGet{what}", program, content)
    return bytes(content)


@cache
def _nvdisasm() -> str:
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("nvidia-cuda-nvdisasm") or []:
            if file.stem == "nvdisasm":
                return str(file.locate())
    if found := shutil.which("nvdisasm"):
        return found
    raise DeviceError(f"nvdisasm, which the audit of timed kernels needs, is missing. {INSTALL_HINT}")


def disassemble(code: bytes, *options: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "probe.cubin"
        path.write_bytes(code)
        done = subprocess.run([_nvdisasm(), "--print-code", *options, path], capture_output=True, text=True)
    if done.returncode != 0:
        raise DeviceError(f"nvdisasm failed: {done.stderr.strip()}")
    return done.stdout

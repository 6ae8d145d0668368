"""Writes a folder of traces."""

import lzma
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from gematlas.atlas_data.accel_sim.traces.header import header
from gematlas.atlas_data.accel_sim.traces.kernel_trace import KernelTrace
from gematlas.atlas_data.accel_sim.traces.notes import notes_text
from gematlas.atlas_data.accel_sim.traces.report import (
    KERNEL_LIST,
    NOTES,
    KernelReport,
    RefusedKernelError,
    Report,
)
from gematlas.atlas_data.traces.instructions.paths import TooManyInstructionsError, recover_paths
from gematlas.atlas_data.traces.kernel import Kernel
from gematlas.atlas_data.util.export_files import ExportError
from gematlas.atlas_data.util.paths import expanded
from gematlas.atlas_data.util.text import one_line, short_name

NO_INSTRUCTIONS = "it was recorded without `gematlas trace --instructions`"
_XZ_PRESET = 1
"""Its window of 1 MiB holds the previous warp, which the next one mostly repeats."""


def file_names(kernels: int, compress: bool = True) -> list[str]:
    """Returns the names of the files that an export of this many kernels can write."""
    traces = [f"kernel-{number}.traceg{'.xz' * compress}" for number in range(1, kernels + 1)]
    return [*traces, NOTES, KERNEL_LIST]


def write_traces(
    kernels: Sequence[Kernel],
    folder: Path,
    compress: bool = True,
    progress: Callable[[float], object] = lambda fraction: None,
) -> Report:
    """Writes `kernelslist.g`, a trace for each kernel and `NOTES.md`, or raises and writes nothing.

    A kernel that cannot be expressed is left out and named in the report. If all are, this raises
    RefusedKernelError. `progress` is called after each block, and may raise to cancel the export.
    """
    folder = expanded(folder)
    if folder.exists() and not folder.is_dir():
        raise ExportError(f"{folder} is a file. An export needs a folder.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        with tempfile.TemporaryDirectory(".partial", ".gematlas-traces.", nearest) as temporary:
            report = _write_all(kernels, Path(temporary), compress, progress)
            names = [*(kernel.file for kernel in report.kernels), NOTES, KERNEL_LIST]
            if taken := [name for name in names if (folder / name).is_dir()]:
                raise ExportError(f"Cannot write {folder / taken[0]}: it is a folder.")
            folder.mkdir(parents=True, exist_ok=True)
            for name in names:
                Path(temporary, name).replace(folder / name)
    except OSError as error:
        raise ExportError(f"Cannot write into {folder}: {error.strerror}.") from error
    return report


def _write_all(
    kernels: Sequence[Kernel], folder: Path, compress: bool, progress: Callable[[float], object]
) -> Report:
    written, refused = [], []
    for done, (kernel, name) in enumerate(zip(kernels, file_names(len(kernels), compress), strict=False)):

        def advance(fraction: float, done: int = done) -> None:
            progress((done + fraction) / len(kernels))

        try:
            written.append(_write_kernel(kernel, done + 1, folder / name, advance))
        except RefusedKernelError as reason:
            refused.append(
                f"Kernel {done + 1}, {short_name(one_line(kernel.name))}, cannot be exported: {reason}."
            )
    if not written:
        raise RefusedKernelError(" ".join(refused[:3]) or "There is no kernel to export.")
    report = Report(tuple(written), tuple(refused))
    (folder / KERNEL_LIST).write_bytes("".join(f"{kernel.file}\n" for kernel in written).encode())
    (folder / NOTES).write_bytes(notes_text(report).encode())
    return report


def _write_kernel(
    kernel: Kernel, number: int, path: Path, progress: Callable[[float], object]
) -> KernelReport:
    if kernel.recording is None:
        raise RefusedKernelError(NO_INSTRUCTIONS)
    try:
        trace = KernelTrace(kernel, kernel.recording, recover_paths(kernel.recording))
    except TooManyInstructionsError as error:
        raise RefusedKernelError(str(error)) from error
    with lzma.open(path, "wb", preset=_XZ_PRESET) if path.suffix == ".xz" else path.open("wb") as stream:
        stream.write(header(kernel, kernel.recording, number).encode())
        for done, text in enumerate(trace.blocks(), 1):
            stream.write(text.encode())
            progress(done / len(kernel.block_requests))
    return trace.report(path.name)

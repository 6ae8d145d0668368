"""Runs a program with the agent inside it, and leaves its trace in a file."""

import ctypes.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from multiprocessing.connection import Client, Listener
from pathlib import Path

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.traces.format import TraceError
from gematlas.atlas_data.traces.kernel import Launch
from gematlas.atlas_data.traces.writing import TraceWriter
from gematlas.atlas_data.util.paths import real
from gematlas.atlas_data.util.units import GIB
from gematlas.atlas_data.util.version import installed_version
from gematlas.engine.devices.cuda.compiler import INSTALL_HINT
from gematlas.engine.tracing.agent.gematlas_agent import FAILED_FILE, SETTINGS_VARIABLE, STARTED_FILE
from gematlas.engine.tracing.agent.gematlas_agent.link import Link
from gematlas.engine.tracing.collector import Collector, Selection
from gematlas.engine.tracing.counters import add_counters
from gematlas.engine.tracing.launches import PACKING_THREADS
from gematlas.engine.tracing.pages import PageFinder

DEFAULT_BUFFER_BYTES = 4 * GIB
LIBRARY_VARIABLE = "GEMATLAS_SANITIZER_LIBRARY"
_LIBRARY = "libsanitizer-public.so"
_LISTED_NAMES = 12


@dataclass(frozen=True)
class Outcome:
    status: int
    """The program's exit status, or the negative number of the signal that ended it."""
    kernels: int
    """How many are in the file. With none, no file is written."""
    notes: list[str]


def record(
    command: Sequence[str],
    output: Path,
    selection: Selection,
    atlas: Atlas | None = None,
    buffer_bytes: int = DEFAULT_BUFFER_BYTES,
    report: Callable[[Launch, int], None] = lambda launch, requests: None,
    *,
    instructions: bool = False,
    counters: Callable[[], None] | None = None,
) -> Outcome:
    """Call it from the main thread. `report` is told of each kernel, and its requests, once it is written.

    If `counters` is given, it is called, and then the program runs a second time under Nsight Compute.
    """
    if not shutil.which(command[0]):
        hint = f" To run a script, name Python first: python {command[0]}." * command[0].endswith(".py")
        raise TraceError(f"There is no program {command[0]} to run.{hint}")
    library, pages = sanitizer_library(), PageFinder(atlas) if atlas else None
    output = real(output)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="gematlas-") as folder,
            # Beside the output, so that the finished file gets there by a rename.
            tempfile.TemporaryDirectory(prefix=".gematlas-trace-", dir=output.parent) as partial,
            ThreadPoolExecutor(PACKING_THREADS) as pool,
        ):
            writer = TraceWriter(Path(partial, output.name))
            collector = Collector(selection, writer, pool, pages, report, instructions)
            address = str(Path(folder, "link"))
            settings = {
                "folder": folder,
                "address": address,
                "library": library,
                "buffer_bytes": buffer_bytes,
                "events": instructions,
                "labelled": selection.labelled,
            }
            with _serving(address, collector):
                status = _run(command, json.dumps(settings))
            notes = collector.notes() + _ending(status)
            if counters and collector.recorded:
                notes += add_counters(command, status, selection, collector, writer, counters)
            about = {
                "card": ", ".join(dict.fromkeys(collector.cards.values())),
                "card_identity": ", ".join(collector.cards),
                "command": list(command),
                "libraries": [f"{name} {version}" for name, version in collector.libraries.items()],
                "notes": notes,
            }
            writer.close({**about, "gematlas": installed_version()})
            if writer.kernels:
                Path(partial, output.name).replace(output)
            else:
                notes += _why_nothing(Path(folder), collector, selection)
            return Outcome(status, writer.kernels, notes)
    except OSError as error:
        raise TraceError(f"{output} cannot be written: {error.strerror or error}.") from error


def sanitizer_library() -> str:
    """The path of NVIDIA's library. Its folder within the wheel differs between versions."""
    if named := os.environ.get(LIBRARY_VARIABLE):
        return named
    if sys.platform != "linux":
        raise TraceError("Tracing needs Linux. Trace the program there, and explain its trace here.")
    if not ctypes.util.find_library("cuda") and not shutil.which("nvidia-smi"):
        raise TraceError("No NVIDIA driver was found. Tracing needs a card; `gematlas explain` needs none.")
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("nvidia-cuda-sanitizer-api") or []:
            if file.name == _LIBRARY and file.parent.name != "x86":
                return str(file.locate())
    raise TraceError(f"NVIDIA's Sanitizer library, which tracing needs, is missing. {INSTALL_HINT}")


@contextmanager
def _serving(address: str, collector: Collector) -> Iterator[None]:
    """Serves each process that connects. At the end it waits for all of them to have ended."""
    threads: list[threading.Thread] = []
    closing = threading.Event()

    def accept() -> None:
        while not closing.is_set():
            threads.append(
                threading.Thread(target=collector.serve, args=(Link(listener.accept()),), daemon=True)
            )
            threads[-1].start()

    with Listener(address, backlog=64) as listener:
        acceptor = threading.Thread(target=accept, daemon=True)
        acceptor.start()
        try:
            yield
        finally:
            closing.set()
            Client(address).close()  # This wakes the acceptor.
            acceptor.join()
            for thread in threads:
                thread.join()


def _run(command: Sequence[str], settings: str) -> int:
    """Runs the program on our standard streams. Signals go to it, so that we live to save its trace."""
    path = [str(Path(__file__).parent / "agent"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {SETTINGS_VARIABLE: settings, "PYTHONPATH": os.pathsep.join(path)}
    try:
        program = subprocess.Popen(command, env=environment)
    except OSError as error:
        raise TraceError(f"{command[0]} cannot be run: {error.strerror}.") from error

    def pass_on(number: int, _: object) -> None:
        # A terminal sends Ctrl+C to the program too.
        if number != signal.SIGINT or not any(map(os.isatty, range(3))):
            program.send_signal(number)

    earlier = {
        number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        return program.wait()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _ending(status: int) -> list[str]:
    if status < 0:
        return [f"The program was ended by {signal.Signals(-status).name}, so later launches may be absent."]
    return [f"The program failed with status {status}, so later launches may be absent."] if status else []


def _why_nothing(folder: Path, collector: Collector, selection: Selection) -> list[str]:
    if (folder / FAILED_FILE).exists():
        return [
            f"NVIDIA's Sanitizer library did not start: {(folder / FAILED_FILE).read_text('utf-8')}. "
            "It needs a driver for CUDA 13 (580 or later), and no profiler or debugger in the same process."
        ]
    if not (folder / STARTED_FILE).exists():
        return ["The command started no Python 3.9 or later, or kept the tracer out with -I, -E or -S."]
    if not collector.names:
        return ["The program launched no CUDA kernel."]
    if not collector.matching:
        names = "; ".join([*collector.names][:_LISTED_NAMES])
        more = f", and {len(collector.names) - _LISTED_NAMES} more" * (len(collector.names) > _LISTED_NAMES)
        return [f"No launch matched --kernel. The program has: {names}{more}."]
    if collector.matching <= selection.skip:
        return [f"--skip {selection.skip} passed over all {collector.matching:,} matching launches."]
    return []

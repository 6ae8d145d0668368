"""Exports a recorded kernel into the results folder, once for all steps and commands."""

import json
import math
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from gematlas.atlas_data import traces
from gematlas.atlas_data.accel_sim import traces as lowering
from gematlas.atlas_data.accel_sim.traces.export import write_traces
from gematlas.atlas_data.accel_sim.traces.report import KERNEL_LIST
from gematlas.atlas_data.traces.kernel import Access, Kernel
from gematlas.atlas_data.util.files import replace_file
from gematlas.atlas_data.util.locks import LockFile
from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.simulator.installation import SimulatorError
from gematlas.engine.simulator.study.digests import digest_of

TRACES = "traces"
"""The folder of the exports, within the results folder."""
_SUMMARY = "summary.json"
_BATCH_REQUESTS = 1 << 22
_POLL_SECONDS = 0.2
_LOADS = (Access.LOAD, Access.ASYNC_COPY, Access.LOCAL_LOAD)
_READS = (Access.LOAD, Access.ASYNC_COPY, Access.TMA_LOAD, Access.ATOMIC)
_WRITES = (Access.STORE, Access.TMA_STORE, Access.ATOMIC)


@dataclass(frozen=True)
class Sectors:
    """How many sectors a kernel's recorded requests name."""

    total: int
    loads: int
    """Those that loads ask of L1, whether or not they bypass it."""
    stores: int
    atomics: int
    compulsory: int
    """The distinct sectors of global memory that it reads, plus those that it writes."""


@dataclass(frozen=True)
class Exported:
    listing: Path
    """The kernelslist.g that names this kernel alone."""
    digest: str
    """Of the text that the simulator reads."""
    instructions: int
    approximations: tuple[str, ...]
    sectors: Sectors

    @property
    def compulsory_bytes(self) -> int:
        return self.sectors.compulsory * SECTOR


def exported(kernel: Kernel, identity: str, results: Path, meanwhile: Callable[[], None]) -> Exported:
    """Returns the export of the kernel that `identity` names. Raises RefusedKernelError."""
    folder = results / TRACES / digest_of(identity, _exporter_digest())
    lock = LockFile(folder.with_suffix(".lock"))
    try:
        folder.parent.mkdir(exist_ok=True)
        # Another command may be exporting the same kernel.
        while not lock.acquire():
            meanwhile()
            time.sleep(_POLL_SECONDS)
        if saved := _saved(folder):
            return saved
        return _export(kernel, folder, meanwhile)
    except OSError as error:
        raise SimulatorError(
            f"Cannot write traces to {folder.parent}: {error.strerror}. Name another folder with --results."
        ) from error
    finally:
        lock.release()


def _saved(folder: Path) -> Exported | None:
    """Returns an earlier export, unless it is missing, unfinished or damaged."""
    try:
        stored = json.loads((folder / _SUMMARY).read_bytes())
        if _text_digest(folder) != stored["digest"]:
            return None
        fields = stored["instructions"], tuple(stored["approximations"]), Sectors(**stored["sectors"])
        return Exported(folder / KERNEL_LIST, stored["digest"], *fields)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _export(kernel: Kernel, folder: Path, meanwhile: Callable[[], None]) -> Exported:
    shutil.rmtree(folder, ignore_errors=True)
    called = -math.inf

    def progress(_: float) -> None:
        nonlocal called
        if time.monotonic() - called > _POLL_SECONDS:
            called = time.monotonic()
            meanwhile()

    (report,) = write_traces([kernel], folder, compress=False, progress=progress).kernels
    made = Exported(
        folder / KERNEL_LIST,
        _text_digest(folder),
        report.written,
        report.approximations,
        count_sectors(kernel),
    )
    replace_file(folder / _SUMMARY, json.dumps(asdict(made), default=str).encode())
    return made


def _text_digest(folder: Path) -> str:
    return digest_of(folder / KERNEL_LIST, *sorted(folder.glob("*.traceg")))


@cache
def _exporter_digest() -> str:
    """Returns a digest of the code that makes an export, so that another GemAtlas exports again."""
    packages = (Path(package.__path__[0]) for package in (traces, lowering))
    return digest_of(Path(__file__), *(path for folder in packages for path in sorted(folder.rglob("*.py"))))


def count_sectors(kernel: Kernel) -> Sectors:
    access_of = np.array([one.access for one in kernel.instructions], np.int64)
    by_access = np.zeros(len(Access))
    touched = {kinds: [np.empty(0, np.int64)] for kinds in (_READS, _WRITES)}
    blocks = np.flatnonzero(kernel.block_requests)
    batch_of = np.cumsum(kernel.block_requests[blocks]) // _BATCH_REQUESTS
    for batch in np.split(blocks, np.flatnonzero(np.diff(batch_of)) + 1) if len(blocks) else ():
        requests = kernel.source.read(batch, np.zeros_like(batch), kernel.block_requests[batch])
        access = access_of[requests.instruction]
        by_access += np.bincount(access, np.bitwise_count(requests.sectors), len(Access))
        for kinds, found in touched.items():
            chosen = np.isin(access, kinds)
            rows, sector = np.nonzero(requests.sectors[chosen, None] >> np.arange(4, dtype=np.uint8) & 1)
            found.append(np.unique(4 * requests.line[chosen][rows] + sector))
    compulsory = sum(len(np.unique(np.concatenate(found))) for found in touched.values())
    loads = sum(by_access[kind] for kind in _LOADS)
    stores = by_access[Access.STORE] + by_access[Access.TMA_STORE]
    return Sectors(int(by_access.sum()), int(loads), int(stores), int(by_access[Access.ATOMIC]), compulsory)

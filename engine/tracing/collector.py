"""Answers the agents of a traced program: chooses the launches, and writes what they send into the trace."""

import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from gematlas.atlas_data.traces.format import MAX_BLOCKS, MAX_KERNELS
from gematlas.atlas_data.traces.kernel import Launch
from gematlas.atlas_data.traces.writing import TraceWriter
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.units import MIB, format_bytes
from gematlas.engine.devices.cuda import compiler
from gematlas.engine.tracing.agent.gematlas_agent.buffers import MAX_LAUNCHES, RECORD_BYTES
from gematlas.engine.tracing.agent.gematlas_agent.link import Link
from gematlas.engine.tracing.agent.gematlas_agent.tensors import Extent
from gematlas.engine.tracing.allocations import without_overlap
from gematlas.engine.tracing.launches import RecordedLaunch, write_records
from gematlas.engine.tracing.machine_code import MachineCode, demangled, machine_code
from gematlas.engine.tracing.pages import PageFinder

_NAME_CHARACTERS = 60


def patch_for(architecture: int) -> bytes:
    return compiler.cubin(
        compiler.read_source("trace_patch"), architecture, "--ptxas-options=--compile-as-tools-patch"
    )


def short_name(name: str) -> str:
    """A kernel's name, cut to fit in a sentence."""
    return name if len(name) <= _NAME_CHARACTERS else name[: _NAME_CHARACTERS - 3] + "..."


@dataclass(frozen=True)
class Selection:
    """Of the launches whose name matches, the first `skip` are passed over and the next `count` traced."""

    pattern: re.Pattern[str] = re.compile("")
    skip: int = 0
    count: int | None = None


class Collector:
    """One for each trace. `serve` runs in a thread for each process of the program that uses CUDA."""

    def __init__(
        self,
        selection: Selection,
        writer: TraceWriter,
        pool: Executor,
        pages: PageFinder | None,
        report: Callable[[Launch, int], None],
    ) -> None:
        self._selection, self._writer, self._pool = selection, writer, pool
        self._pages, self._report = pages, report
        self._choosing, self._writing = threading.Lock(), threading.Lock()
        self._unfinished: dict[int, str] = {}
        self._problems: Counter[str] = Counter()
        self._chosen = 0
        self.names: dict[str, None] = {}
        """Of every kernel that the program launched."""
        self.matching = 0
        self.cards: dict[str, None] = {}

    def notes(self) -> list[str]:
        """Sentences on everything that was asked for and is not in the trace."""
        notes = [
            text + (f" This happened {n:,} times." if n > 1 else "") for text, n in self._problems.items()
        ]
        for name, count in Counter(self._unfinished.values()).items():
            launches = "A launch" if count == 1 else f"{count:,} launches"
            notes.append(f"{launches} of {name} could not be recorded to the end.")
        return notes

    def serve(self, link: Link) -> None:
        """Returns when the process has ended. If we fail, the link closes and the program runs on."""
        cubins: dict[int, bytes] = {}
        codes: dict[tuple[bytes, str], MachineCode] = {}

        def code_of(report: Mapping[str, Any]) -> MachineCode:
            key = cubins[report["module"]], report["name"]
            if key not in codes:
                codes[key] = MachineCode()
                with suppress(LookupError, GemAtlasError):
                    codes[key] = machine_code(*key)
            return codes[key]

        with link.connection, suppress(EOFError, ConnectionError):
            while message := link.receive():
                try:
                    self._handle(link, message, cubins, code_of)
                except (EOFError, ConnectionError):
                    raise
                except Exception as error:
                    self._problems[f"Tracing stopped early: {str(error).rstrip('.')}."] += 1
                    raise EOFError from error

    def _handle(
        self,
        link: Link,
        message: Mapping[str, Any],
        cubins: dict[int, bytes],
        code_of: Callable[[Mapping[str, Any]], MachineCode],
    ) -> None:
        match message["topic"]:
            case "matches":
                link.answer(self._matches(message["name"]))
            case "launch":
                with self._choosing:
                    link.answer(self._choose(message["name"], math.prod(message["grid"]), message["room"]))
            case "patch":
                link.answer(patch_for(10 * message["card"]["major"] + message["card"]["minor"]).hex())
            case "cubin":
                cubins[message["module"]] = link.connection.recv_bytes()
            case "batch":
                with self._writing:
                    self._take_batch(link, message, code_of)
            case "problem":
                self._problems[f"The tracer met a problem: {message['text']}."] += 1

    def _matches(self, name: str) -> bool:
        self.names[short_name(demangled(name))] = None
        if not any(self._selection.pattern.search(form) for form in (name, demangled(name))):
            return False
        if demangled(name).startswith("nccl"):
            self._problems["NCCL's kernels were left out: waiting for one can deadlock its peers."] = 1
            return False
        return True

    def _choose(self, name: str, blocks: int, room: bool) -> int | None:
        """The launch's number if it is to be traced."""
        selection, name = self._selection, short_name(demangled(name))
        self.matching += 1
        place = self.matching - 1 - selection.skip
        if place < 0 or (selection.count is not None and place >= selection.count):
            return None
        if self._chosen >= MAX_KERNELS:
            reason = f"A launch was left out, because a trace holds at most {MAX_KERNELS:,}. Use --skip."
        elif blocks > MAX_BLOCKS:
            reason = f"A launch of {name} was left out, because it has more than {MAX_BLOCKS:,} blocks."
        elif not room:
            reason = f"A launch was left out, because at most {MAX_LAUNCHES:,} of a graph are traced."
        else:
            self._chosen += 1
            self._unfinished[place] = name
            return place
        self._problems[reason] += 1
        return None

    def _take_batch(
        self, link: Link, batch: Mapping[str, Any], code_of: Callable[[Mapping[str, Any]], MachineCode]
    ) -> None:
        allocations = {range(start, start + size): serial for start, size, serial in batch["allocations"]}
        arrays = without_overlap(map(Extent._make, batch["tensors"]), allocations)
        reports = batch["launches"]
        launches = [RecordedLaunch(report, code_of(report), arrays, list(allocations)) for report in reports]
        write_records(_pieces(link, batch["records"]), launches, self._writer, self._pool)
        kept, wanted = batch["records"], batch["wanted_records"]
        overflow = (
            f"The buffer of {format_bytes(kept * RECORD_BYTES)} was full after {kept:,} of {wanted:,} "
            f"records, so the rest is absent. It needs --buffer {math.ceil(wanted * RECORD_BYTES / MIB)}MiB, "
            "and that much free memory on the card."
        )
        link.receive()  # The agent has freed its buffer, and waits for requests to share its memory.
        for report, recorded in zip(reports, launches, strict=True):
            launch = recorded.result(overflow)
            if self._pages:
                launch = self._pages.place(launch, report["card"]["uuid"], allocations, partial(_share, link))
            self._writer.add_kernel(launch, recorded.segments)
            self.cards[report["card"]["name"]] = None
            del self._unfinished[report["number"]]
            self._report(launch, recorded.segments.requests)
        link.answer(None)


def _pieces(link: Link, records: int) -> Iterator[bytes]:
    while piece := link.connection.recv_bytes():
        records -= len(piece) // RECORD_BYTES
        yield piece
    if records:
        raise GemAtlasError("the records could not all be copied from the card")


def _share(link: Link, address: int) -> str | None:
    link.answer(address)
    handle: str | None = link.receive()["handle"]
    return handle

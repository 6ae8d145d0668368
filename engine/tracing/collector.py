"""Answers the agents of a traced program: chooses the launches, and writes what they send into the trace."""

import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gematlas.atlas_data.traces.format import MAX_BLOCKS, MAX_KERNELS, TraceError
from gematlas.atlas_data.traces.instructions.model import Recording
from gematlas.atlas_data.traces.kernel import Launch
from gematlas.atlas_data.traces.writing import TraceWriter
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.text import short_name
from gematlas.atlas_data.util.units import MIB, format_bytes
from gematlas.engine.devices.cuda import compiler
from gematlas.engine.tracing.agent.gematlas_agent.buffers import MAX_LAUNCHES, RECORD_BYTES
from gematlas.engine.tracing.agent.gematlas_agent.link import Link
from gematlas.engine.tracing.agent.gematlas_agent.tensors import Extent
from gematlas.engine.tracing.allocations import without_overlap
from gematlas.engine.tracing.events import EventRecords
from gematlas.engine.tracing.launches import RecordedLaunch, write_records
from gematlas.engine.tracing.machine_code import MachineCode, demangled, machine_code
from gematlas.engine.tracing.pages import PageFinder, card_identity


def patch_for(architecture: int) -> bytes:
    return compiler.cubin(
        compiler.read_source("trace_records", "trace_patch"),
        architecture,
        "--ptxas-options=--compile-as-tools-patch",
    )


def is_nccl(name: str) -> bool:
    return demangled(name).startswith("nccl")


@dataclass(frozen=True)
class Recorded:
    """A launch whose events are in the trace."""

    kernel: int
    """Its number in the trace."""
    place: int
    """Its place among the matching launches, after those that are skipped."""
    name: str
    """As mangled."""
    grid: tuple[int, int, int]
    instructions: int
    """The length of its code."""


@dataclass(frozen=True)
class Selection:
    """Of the launches whose name matches, the first `skip` are passed over and the next `count` traced."""

    pattern: re.Pattern[str] = re.compile("")
    skip: int = 0
    count: int | None = None
    labelled: bool = False
    """Whether only those launches count that the study's program labels with an operator."""


class Collector:
    """One for each trace. `serve` runs in a thread for each process of the program that uses CUDA."""

    def __init__(
        self,
        selection: Selection,
        writer: TraceWriter,
        pool: Executor,
        pages: PageFinder | None,
        report: Callable[[Launch, int], None],
        instructions: bool,
    ) -> None:
        self._selection, self._writer, self._pool = selection, writer, pool
        self._pages, self._report, self._instructions = pages, report, instructions
        self._choosing, self._writing = threading.Lock(), threading.Lock()
        self._unfinished: dict[int, str] = {}
        self._problems: Counter[str] = Counter()
        self._chosen = 0
        self.names: dict[str, None] = {}
        """Of every kernel that the program launched."""
        self.matching = 0
        self.cards: dict[str, str] = {}
        """The name of each card, by its identity."""
        self.libraries: dict[str, str] = {}
        """The versions of those that the program has imported."""
        self.wanted_names: dict[str, bool] = {}
        """Whether each kernel matches, by its mangled name."""
        self.recorded: list[Recorded] = []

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
                self.wanted_names[message["name"]] = self._matches(message["name"])
                link.answer(self.wanted_names[message["name"]])
            case "launch":
                with self._choosing:
                    link.answer(self._choose(message["name"], math.prod(message["grid"]), message["room"]))
            case "patch":
                link.answer(patch_for(_architecture(message["card"])).hex())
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
        if is_nccl(name):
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
        self.libraries |= {name: version for name, version in batch["libraries"].items() if version}
        reports = batch["launches"]
        launches = [RecordedLaunch(report, code_of(report), arrays, list(allocations)) for report in reports]
        events = EventRecords()
        write_records(_pieces(link, batch["records"]), launches, events, self._writer, self._pool)
        kept, wanted = batch["records"], batch["wanted_records"]
        overflow = (
            f"The buffer of {format_bytes(kept * RECORD_BYTES)} was full after {kept:,} of {wanted:,} "
            f"records, so the rest is absent. It needs --buffer {math.ceil(wanted * RECORD_BYTES / MIB)}MiB, "
            "and that much free memory on the card."
        )
        link.receive()  # The agent has freed its buffer, and waits for requests to share its memory.
        for number, (report, recorded) in enumerate(zip(reports, launches, strict=True)):
            launch = recorded.result(overflow)
            if self._instructions:
                launch = self._add_recording(launch, report, code_of(report), events, number, kept < wanted)
            if self._pages:
                launch = self._pages.place(launch, report["card"]["uuid"], allocations, partial(_share, link))
            self._writer.add_kernel(launch, recorded.segments)
            self.cards[card_identity(report["card"]["uuid"])] = report["card"]["name"]
            del self._unfinished[report["number"]]
            self._report(launch, recorded.segments.requests)
        link.answer(None)

    def _add_recording(
        self,
        launch: Launch,
        report: Mapping[str, Any],
        code: MachineCode,
        records: EventRecords,
        number: int,
        overflowed: bool,
    ) -> Launch:
        """Returns the launch, with a note if its instructions cannot be kept."""
        try:
            if overflowed or not code.listing:
                raise TraceError("the buffer was full" if overflowed else "its machine code is unknown")
            events = records.of_launch(number, launch, len(code.listing))
        except TraceError as error:
            return replace(launch, notes=(*launch.notes, f"Its instructions are not recorded: {error}."))
        recording = Recording(
            architecture=_architecture(report["card"]),
            block=tuple(report["block"]),
            registers=code.registers,
            code=code.listing,
            events=lambda: events,
            label=report["label"],
        )
        kernel = self._writer.kernels
        self._writer.add_recording(kernel, recording)
        self.recorded.append(
            Recorded(kernel, report["number"], report["name"], launch.grid, len(code.listing))
        )
        return launch


def _architecture(card: Mapping[str, Any]) -> int:
    return int(10 * card["major"] + card["minor"])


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

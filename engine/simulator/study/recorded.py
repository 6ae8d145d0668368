"""The operators or kernels of a trace file, as the subjects of a campaign."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from gematlas.atlas_data.accel_sim.export import steps
from gematlas.atlas_data.accel_sim.traces.report import RefusedKernelError
from gematlas.atlas_data.model.atlas import PIPELINES, Atlas
from gematlas.atlas_data.study.model import MAX_WORKLOADS, TRACED, Group, Measurement, Mode
from gematlas.atlas_data.study.traffic import Traffic
from gematlas.atlas_data.traces.kernel import Kernel
from gematlas.atlas_data.traces.reading import Trace
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.text import one_line
from gematlas.engine.operators.catalogue import OPERATORS, operators_named
from gematlas.engine.run.events import Event, Kind
from gematlas.engine.simulator.study.digests import digest_of
from gematlas.engine.simulator.study.exported import exported
from gematlas.engine.simulator.study.selection import without_held_out
from gematlas.engine.simulator.study.subjects import RecordedSubject, TraceSubject

_LONGEST_NAME = 40


@dataclass
class Recorded:
    """A trace of `trace-operators` holds operators, each of one or more kernels. Any other holds kernels."""

    mode: ClassVar[Mode] = TRACED

    atlas: Atlas
    trace: Trace
    path: Path
    results: Path
    report: Callable[[Event], None]
    _found: dict[str, RecordedSubject] = field(default_factory=dict)

    @cached_property
    def has_operators(self) -> bool:
        labels = {kernel.recording.label for kernel in self.trace.kernels if kernel.recording}
        return bool(labels) and labels <= OPERATORS.keys()

    @property
    def is_study(self) -> bool:
        """Whether the results test the atlas: they are the operators', on the atlas's model of card."""
        card = self.atlas.card
        return self.has_operators and card.name == self.trace.card and not card.hypothetical

    @property
    def method(self) -> str:
        text = "Cycles are Nsight Compute's, with caches flushed before each kernel."
        if steps.counted_extra(self.atlas) is None:
            return f"{text} In every model, a launch costs what bench timed, and not what was counted."
        return f"{text} In every model, a launch costs what Nsight Compute counted for a microbenchmark."

    def chosen(self, names: Sequence[str], held_out: bool) -> list[str]:
        """Resolves the names of operators and halves, or the numbers of kernels and parts of their names."""
        if not self.has_operators:
            return self._chosen_kernels(names)
        wanted = [one.name for one in without_held_out(operators_named(names), names, held_out)]
        if absent := [name for name in wanted if name in names and name not in self._kernels]:
            raise GemAtlasError(f"The trace lacks {absent[0]}. It has {', '.join(self._kernels)}.")
        if not (present := [name for name in wanted if name in self._kernels]):
            raise GemAtlasError(
                f"The trace has only {', '.join(self._kernels)}. Those that are held out need --held-out."
            )
        return present

    def cautions(self) -> list[str]:
        found, card = [*self.trace.notes], self.atlas.card
        if card.name != self.trace.card or card.hypothetical:
            stored = ", and the results are not stored" * self.has_operators
            found.append(
                f"The trace was recorded on {self.trace.card}, and the simulator is configured as "
                f"{card.title}. A difference from the counters is then not the model's error{stored}."
            )
        elif self._other_card:
            found.append(
                f"The trace was recorded on {self._other_card}, and the atlas is of {card.identity}."
            )
        counted = any(kernel.recording and kernel.recording.counters for kernel in self.trace.kernels)
        if counted and steps.counted_extra(self.atlas) is None:
            found.append(
                "The atlas does not say what Nsight Compute counts for a launch, so each kernel may be off "
                "by several hundred cycles. `gematlas bench --counters` measures it."
            )
        if PIPELINES not in self.atlas.records:
            found.append(
                "The atlas has no instruction timings, so most are assumed, those of the tensor cores "
                "included. `gematlas bench ATLAS pipelines` measures them."
            )
        return found

    def subject(self, name: str) -> RecordedSubject | str:
        """Exports the kernels of this name, or says why there are none."""
        if name not in self._kernels:
            return "not in the trace"
        if name not in self._found:
            self._found[name] = self._export(name)
        return self._found[name]

    def scored(self, simulated: Collection[str]) -> list[Measurement]:
        return [self._measurement(name) for name in OPERATORS] if self.has_operators else []

    @cached_property
    def _kernels(self) -> dict[str, list[int]]:
        """The numbers of the kernels behind each name."""
        kernels = self.trace.kernels
        if not self.has_operators:
            return {_title(number, kernel): [number] for number, kernel in enumerate(kernels)}
        found: dict[str, list[int]] = {}
        label, unlabelled = "", list[int]()
        # A kernel without a recording has no label. It may be either neighbour's, so both are refused.
        for number, kernel in enumerate(kernels):
            if kernel.recording:
                label = kernel.recording.label
                found.setdefault(label, []).extend([*unlabelled, number])
                unlabelled = []
            else:
                unlabelled.append(number)
                found.get(label, []).append(number)
        return {name: sorted(set(numbers)) for name, numbers in found.items()}

    def _chosen_kernels(self, words: Sequence[str]) -> list[str]:
        chosen: set[int] = set()
        for word in words or [""]:
            matching = {
                number
                for number, kernel in enumerate(self.trace.kernels)
                if (
                    word == str(number + 1) if word.isdecimal() else word.casefold() in kernel.name.casefold()
                )
            }
            if not matching:
                first = ", ".join(list(self._kernels)[:10])
                raise GemAtlasError(f"No kernel has the number or name {word!r}. The first are: {first}.")
            chosen |= matching
        if len(chosen) > MAX_WORKLOADS:
            raise GemAtlasError(f"One command simulates at most {MAX_WORKLOADS:,} kernels. Name some.")
        return [name for name, (number,) in self._kernels.items() if number in chosen]

    @property
    def _other_card(self) -> str:
        identity = self.trace.card_identity
        return "" if identity in ("", self.atlas.card.identity) else f"{self.trace.card} ({identity})"

    @cached_property
    def _file_digest(self) -> str:
        return digest_of(self.path)

    def _export(self, name: str) -> RecordedSubject:
        def meanwhile() -> None:
            self.report(Event(Kind.PROGRESS, message=f"exporting {name}"))

        measurement, kernels = self._measurement(name), []
        try:
            for number in self._kernels[name]:
                identity = f"{self._file_digest}/{number}"
                kernels.append(exported(self.trace.kernels[number], identity, self.results, meanwhile))
        except RefusedKernelError as error:
            return RecordedSubject(measurement, (), TraceSubject.MARK + digest_of(str(error)), str(error))
        sentences = dict.fromkeys(one_line(line) for kernel in kernels for line in kernel.approximations)
        moved = sum(kernel.compulsory_bytes for kernel in kernels)
        return RecordedSubject(
            replace(measurement, bytes=moved, approximations="\n".join(sentences)),
            tuple(kernels),
            TraceSubject.MARK + digest_of(*(kernel.digest for kernel in kernels)),
        )

    def _measurement(self, name: str) -> Measurement:
        recordings = [self.trace.kernels[number].recording for number in self._kernels.get(name, [])]
        counted = [one.counters for one in recordings if one and one.counters and one.counters.cycles >= 1]
        found = Measurement(name, Group.TRACE, None, launches=len(recordings), other_card=self._other_card)
        if counted and len(counted) == len(recordings):
            parts = (
                Traffic(one.dram_read_bytes, one.l1_hit_sectors, one.l1_miss_sectors, one.l2_read_sectors)
                for one in counted
            )
            found = replace(found, cycles=sum(one.cycles for one in counted), traffic=Traffic.total(parts))
        if not self.has_operators:
            return found
        operator = OPERATORS[name]
        return replace(
            found,
            group=Group.LLM,
            held_out=operator.held_out,
            large=operator.large,
            tensor_cores=operator.tensor_cores,
            summary=f"{operator.library}: {operator.summary}",
            libraries=one_line(", ".join(self.trace.libraries)),
        )


def _title(number: int, kernel: Kernel) -> str:
    name = one_line(kernel.name).removeprefix("void ")
    return f"{number + 1} {name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + '…'}"

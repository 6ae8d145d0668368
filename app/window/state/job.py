"""One run of probes in a child process: what was requested, and how far it has come."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gematlas.app.window.state.child import Child
from gematlas.app.window.state.work import Work
from gematlas.engine.run.events import Event, Kind


class State(StrEnum):
    IDLE = "idle"
    WAITING = "waiting"
    RUNNING = "running"
    CANCELLING = "cancelling"
    DONE = "done"
    KEPT = "kept"
    """The probe finished before this run was cut off and resumed."""
    CANCELLED = "cancelled"
    FAILED = "failed"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Request:
    device: str
    probes: Sequence[str]
    output: Path
    settings: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    seed: int = 0
    fresh: bool = False

    @property
    def arguments(self) -> list[str]:
        arguments = ["probe", *self.probes, "--device", self.device, "-o", str(self.output)]
        for probe, values in self.settings.items():
            for name, value in values.items():
                arguments += ["--set", f"{probe}.{name}={value}"]
        return [*arguments, "--seed", str(self.seed), *["--fresh"] * self.fresh, "--events"]


@dataclass
class Step:
    """The state of one probe of the run."""

    state: State = State.WAITING
    fraction: float = 0.0
    seconds: float = 0.0
    inconclusive: str = ""
    """Which of its findings are inconclusive, and why."""


class Job(Work):
    saved = Signal(Path, bool)
    """Carries the file in which a probe's results were saved, and whether they are the run's first."""
    logged = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.request: Request | None = None
        """The request of the current or the last run."""
        self.titles: Mapping[str, str] = {}
        """What messages call each probe."""
        self.state = State.IDLE
        self.steps: dict[str, Step] = {}
        self.child = Child(self)
        self.child.printed.connect(self._on_line)
        self.child.ended.connect(self._on_end)
        self._output = Path()
        self._last_event: Event | None = None

    def start(self, request: Request) -> None:
        if self.running:
            return
        self.steps = {name: Step() for name in request.probes}
        self.request, self._output, self._last_event = request, request.output, None
        self._set_state(State.RUNNING, "Opening the device…")
        self.logged.emit(shlex.join(["gematlas", *request.arguments[:-1]]))
        self.child.start(request.arguments)

    def cancel(self) -> None:
        if self.state is State.RUNNING:
            self._set_state(State.CANCELLING, "Stopping…")
            self.child.stop()

    def _set_state(self, state: State, message: str) -> None:
        self.state = state
        self.running, self.failed = state in (State.RUNNING, State.CANCELLING), state is State.FAILED
        self._advance(sum(step.fraction for step in self.steps.values()) / max(len(self.steps), 1), message)

    def _title(self, probe: str) -> str:
        return self.titles.get(probe, probe)

    def _on_line(self, line: str) -> None:
        try:
            event = Event.from_json(line)
        except ValueError:
            # Libraries may print to the standard output too. Such lines are ignored.
            return
        message = self.message
        match event.kind:
            case Kind.PLANNED:
                self.steps = {name: Step(State.KEPT, 1.0) for name in event.kept}
                self.steps |= {name: Step() for name in event.probes}
                if event.kept:
                    self.logged.emit(f"Resuming after {', '.join(event.kept)}.")
                message = f"Warming up {event.message}…"
            case Kind.STARTED | Kind.PROGRESS:
                self.steps[event.probe] = Step(State.RUNNING, event.fraction)
                message = f"{self._title(event.probe)}: {event.message or 'starting'}"
            case Kind.FINISHED:
                self.steps[event.probe] = Step(State.DONE, 1.0, event.seconds, event.message)
                self.logged.emit(f"{event.probe} finished in {event.seconds:.1f} s. {event.message}".strip())
                self.saved.emit(self._output, self._finished_count == 1)
            case Kind.POSTPONED:
                self.steps[event.probe] = Step(State.NOT_RUN)
                self.logged.emit(f"{event.probe} is left as it was: {event.message}")
            case Kind.CAUTION:
                self.logged.emit(event.message)
            case Kind.DONE | Kind.FAILED | Kind.CANCELLED:
                self._last_event = event
        self._set_state(self.state, message if self.state is State.RUNNING else self.message)

    @property
    def _finished_count(self) -> int:
        return sum(step.state is State.DONE for step in self.steps.values())

    def _on_end(self, cause: str) -> None:
        state, message = self._outcome(cause)
        for step in self.steps.values():
            if step.state not in (State.DONE, State.KEPT):
                step.state, step.fraction = state if step.state is State.RUNNING else State.NOT_RUN, 0.0
        if count := self._finished_count:
            # The cause of a failure may end in the last lines of a traceback.
            message += "\n" if state is State.FAILED else " "
            message += (
                f"{count} finished {'probe is' if count == 1 else 'probes are'} in {self._output.name}."
            )
        if state is not State.DONE and any(step.fraction for step in self.steps.values()):
            message += " Press Run to resume."
        if incomplete := [name for name, step in self.steps.items() if step.inconclusive]:
            message += f" Some findings of {', '.join(map(self._title, incomplete))} are inconclusive."
        self.logged.emit(message)
        self._set_state(state, message)

    def _outcome(self, cause: str) -> tuple[State, str]:
        kind = self._last_event.kind if self._last_event else None
        if kind is Kind.DONE:
            return State.DONE, "Done."
        if self._last_event and kind is Kind.FAILED:
            return State.FAILED, self._last_event.message
        if kind is Kind.CANCELLED or self.state is State.CANCELLING:
            return State.CANCELLED, "Cancelled."
        return State.FAILED, f"The run stopped unexpectedly. {cause or 'The process gave no reason.'}"

"""One run of probes: what was asked, and how far it has come."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gematlas.app.window.state.child import Child
from gematlas.engine.run.events import Event, Kind


class State(StrEnum):
    IDLE = "idle"
    WAITING = "waiting"
    RUNNING = "running"
    CANCELLING = "cancelling"
    DONE = "done"
    KEPT = "kept"
    """Finished by an earlier start of the same run."""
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
    """One probe of the run."""

    state: State = State.WAITING
    fraction: float = 0.0
    seconds: float = 0.0
    doubts: str = ""


class Job(QObject):
    changed = Signal()
    saved = Signal(Path, bool)
    """A probe's results are in this file; and whether they are the run's first."""
    logged = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.state = State.IDLE
        self.steps: dict[str, Step] = {}
        self.message = ""
        self.child = Child(self)
        self.child.printed.connect(self._on_line)
        self.child.ended.connect(self._on_end)
        self._output = Path()
        self._verdict: Event | None = None

    @property
    def busy(self) -> bool:
        return self.state in (State.RUNNING, State.CANCELLING)

    @property
    def fraction(self) -> float:
        return sum(step.fraction for step in self.steps.values()) / max(len(self.steps), 1)

    def start(self, request: Request) -> None:
        if self.busy:
            return
        self.steps = {name: Step() for name in request.probes}
        self._output, self._verdict = request.output, None
        self._become(State.RUNNING, "Opening the device…")
        self.logged.emit(shlex.join(["gematlas", *request.arguments[:-1]]))
        self.child.start(request.arguments)

    def cancel(self) -> None:
        if self.state is State.RUNNING:
            self._become(State.CANCELLING, "Stopping…")
            self.child.stop()

    def _become(self, state: State, message: str) -> None:
        self.state, self.message = state, message
        self.changed.emit()

    def _on_line(self, line: str) -> None:
        try:
            event = Event.from_json(line)
        except ValueError:
            # A library's chatter on the standard output is no reason to give up the run.
            return
        doing = self.message
        match event.kind:
            case Kind.PLANNED:
                self.steps = {name: Step(State.KEPT, 1.0) for name in event.kept}
                self.steps |= {name: Step() for name in event.probes}
                if event.kept:
                    self.logged.emit(f"Resuming after {', '.join(event.kept)}.")
                doing = f"Warming up {event.message}…"
            case Kind.STARTED | Kind.PROGRESS:
                self.steps[event.probe] = Step(State.RUNNING, event.fraction)
                doing = f"{event.probe}: {event.message or 'starting'}"
            case Kind.FINISHED:
                self.steps[event.probe] = Step(State.DONE, 1.0, event.seconds, event.message)
                self.logged.emit(f"{event.probe} finished in {event.seconds:.1f} s. {event.message}".strip())
                self.saved.emit(self._output, self._finished == 1)
            case Kind.POSTPONED:
                self.steps[event.probe] = Step(State.NOT_RUN)
                self.logged.emit(f"{event.probe} is left as it was: {event.message}")
            case Kind.CAUTION:
                self.logged.emit(event.message)
            case Kind.DONE | Kind.FAILED | Kind.CANCELLED:
                self._verdict = event
        self._become(self.state, doing if self.state is State.RUNNING else self.message)

    @property
    def _finished(self) -> int:
        return sum(step.state is State.DONE for step in self.steps.values())

    def _on_end(self, cause: str) -> None:
        state, message = self._outcome(cause)
        for step in self.steps.values():
            if step.state not in (State.DONE, State.KEPT):
                step.state, step.fraction = state if step.state is State.RUNNING else State.NOT_RUN, 0.0
        count = self._finished
        if count:
            message += (
                f"\n{count} finished {'probe is' if count == 1 else 'probes are'} in {self._output.name}."
            )
        if state is not State.DONE and any(step.fraction for step in self.steps.values()):
            message += " Run resumes."
        if doubtful := [name for name, step in self.steps.items() if step.doubts]:
            message += f" Some findings of {', '.join(doubtful)} are inconclusive."
        self.logged.emit(message)
        self._become(state, message)

    def _outcome(self, cause: str) -> tuple[State, str]:
        verdict = self._verdict.kind if self._verdict else None
        if verdict is Kind.DONE:
            return State.DONE, "Done."
        if self._verdict and verdict is Kind.FAILED:
            return State.FAILED, self._verdict.message
        if verdict is Kind.CANCELLED or self.state is State.CANCELLING:
            return State.CANCELLED, "Cancelled."
        return State.FAILED, f"The run broke off. {cause or 'The process ended without a word.'}"

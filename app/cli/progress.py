"""Reports a run's progress, as bars for people or as JSON lines for programs."""

from contextlib import AbstractContextManager

import typer
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from gematlas.app.cli.terminal import console
from gematlas.atlas_data.util.text import one_line
from gematlas.engine.run.events import Event, Kind


class EventLines(AbstractContextManager["EventLines"]):
    def show(self, event: Event) -> None:
        typer.echo(event.to_json())

    def __exit__(self, *exception: object) -> None:
        """Each line was flushed as it was written."""


class ProgressBars(AbstractContextManager["ProgressBars"]):
    """Shows a line for each finished probe and a bar for each other one. A log gets only the lines."""

    def __init__(self) -> None:
        output = console()
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[doing]}", style="dim", markup=False),
            console=output,
            transient=True,
            disable=not output.is_terminal,
        )
        self._tasks: dict[str, TaskID] = {}
        self._finished: list[str] = []

    def show(self, event: Event) -> None:
        match event.kind:
            case Kind.PLANNED:
                self._say(f"Probing {event.message}", "bold")
                if event.kept:
                    self._say(f"Resuming after {', '.join(event.kept)}. --fresh starts over.")
                    self._finished += event.kept
                for name in event.probes:
                    self._tasks[name] = self._bars.add_task(name, start=False, total=1.0, doing="")
                self._bars.start()
            case Kind.STARTED:
                self._bars.start_task(self._tasks[event.probe])
            case Kind.PROGRESS:
                doing = one_line(event.message)
                self._bars.update(self._tasks[event.probe], completed=event.fraction, doing=doing)
            case Kind.FINISHED:
                self._finished.append(event.probe)
                self._bars.remove_task(self._tasks[event.probe])
                line = f"{event.probe:<{max(map(len, self._tasks))}} {event.seconds:6.1f} s  {event.message}"
                self._say(line.rstrip(), "yellow" if event.message else "green")
            case Kind.POSTPONED:
                self._bars.remove_task(self._tasks[event.probe])
                self._say(f"{event.probe} is left as it was: {event.message}", "yellow")
            case Kind.CAUTION:
                self._say(event.message, "yellow")
            case Kind.DONE:
                self._say(f"Wrote {event.message}")
            case Kind.CANCELLED:
                self._say(f"Cancelled. {self._kept()}", "yellow")
            case Kind.FAILED if self._finished:
                self._say(self._kept())

    def __exit__(self, *exception: object) -> None:
        if self._bars.live.is_started:
            self._bars.stop()

    def _kept(self) -> str:
        if not self._finished:
            return "Nothing was written."
        return f"The atlas keeps: {', '.join(self._finished)}. The same command resumes."

    def _say(self, line: str, style: str = "") -> None:
        self._bars.console.print(Text(one_line(line), style), soft_wrap=True)

"""The bars that `gematlas simulate` shows to people."""

from gematlas.app.cli.progress import ProgressBars
from gematlas.engine.run.events import Event, Kind


class CampaignBars(ProgressBars):
    """A bar for the whole campaign and one for each run under way, under a line for each that has ended."""

    def __init__(self) -> None:
        super().__init__()
        self._whole = self._bars.add_task("campaign", total=1.0, doing="")
        self._width = 0
        self._bars.start()

    def show(self, event: Event) -> None:
        match event.kind:
            case Kind.PLANNED:
                self._width = max(map(len, event.probes), default=0)
                counts = f"{len(event.probes)} to run, {len(event.kept)} saved earlier"
                self._say(f"Simulating {event.message}: {counts}", "bold")
            case Kind.STARTED:
                self._tasks[event.probe] = self._bars.add_task(event.probe, total=None, doing="")
            case Kind.PROGRESS:
                self._bars.update(self._whole, completed=event.fraction, doing=event.message)
            case Kind.FINISHED:
                self._bars.remove_task(self._tasks.pop(event.probe))
                first, *rest = event.message.split("\n")
                style = "green" if first[:1].isdigit() else "yellow"
                for line in (f"{event.probe:<{self._width}} {event.seconds:7.1f} s  {first}", *rest):
                    self._say(line, style)
            case Kind.CANCELLED:
                self._say("Cancelled. The runs that ended are saved, and the same command resumes.", "yellow")
            case Kind.CAUTION | Kind.DONE if event.message:
                super().show(event)

"""What `gematlas simulate` shows to people: its bars, and its tables at the end."""

from collections.abc import Sequence

from gematlas.app.cli.progress import ProgressBars
from gematlas.app.cli.terminal import print_table, say
from gematlas.atlas_data.study.model import BANDWIDTH, Measurement, Study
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
            case Kind.DONE if not event.message:
                self._say("A bundled atlas is not changed. To store the study, simulate a copy of its file.")
            case Kind.CANCELLED:
                self._say("Cancelled. The runs that ended are saved, and the same command resumes.", "yellow")
            case Kind.CAUTION | Kind.DONE:
                super().show(event)


def print_results(study: Study, workloads: Sequence[Measurement], simulated: Sequence[str]) -> None:
    steps = [*simulated, BANDWIDTH]
    rows = [
        [one.name, f"{one.cycles:,.0f}", *(_cell(study, one, step) for step in steps)] for one in workloads
    ]
    if len(rows) > 1:
        rows.append(
            ["mean absolute", "", *(_mean([study.error(one, step) for one in workloads]) for step in steps)]
        )
    say("")
    print_table(("Workload", "Card's cycles", *steps), rows)


def _cell(study: Study, workload: Measurement, step: str) -> str:
    error = study.error(workload, step)
    return study.lack(workload, step) if error is None else f"{error:+.1f}%"


def _mean(errors: Sequence[float | None]) -> str:
    known = [abs(error) for error in errors if error is not None]
    return f"{sum(known) / len(known):.1f}%" if len(known) == len(errors) else "incomplete"

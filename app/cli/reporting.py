"""Progress reports and cancellation, for the commands that run for a long time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

import typer

from gematlas.app.cli.cancelling import Cancellation, Cancelled
from gematlas.app.cli.progress import EventLines, ProgressBars
from gematlas.app.support.failures import explain
from gematlas.atlas_data import GemAtlasError
from gematlas.engine.run.events import Event, Kind

EventsOption = Annotated[bool, typer.Option("--events", help="Report in JSON lines instead of bars.")]


@dataclass
class Reporter:
    display: EventLines | ProgressBars
    cancellation: Cancellation
    output: str
    """The file that the last event names. A command may set it once it knows."""

    def report(self, event: Event) -> None:
        self.display.show(event)
        # Finished probes are already saved, and the last probe may be among them.
        if event.kind is not Kind.FINISHED:
            self.cancellation.check()


@contextmanager
def reporting(events: bool, output: str, bars: type[ProgressBars] = ProgressBars) -> Iterator[Reporter]:
    """Reports the events of a block. The last one is always `done`, `cancelled` or `failed`."""
    with Cancellation() as cancellation, EventLines() if events else bars() as display:
        reporter = Reporter(display, cancellation, output)
        try:
            yield reporter
        except Cancelled:
            display.show(Event(Kind.CANCELLED, message=reporter.output))
            raise typer.Exit(1) from None
        except (GemAtlasError, typer.BadParameter) as error:
            display.show(Event(Kind.FAILED, message=str(error)))
            raise
        except Exception as error:
            display.show(Event(Kind.FAILED, message=explain(error)))
            raise
        display.show(Event(Kind.DONE, message=reporter.output))

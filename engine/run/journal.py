"""Saves each probe of a run as it ends, so that an interrupted run can resume."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.store.atlas_files import AtlasFile
from gematlas.atlas_data.store.hdf5 import Contents, Unfinished
from gematlas.engine.probes import catalogue
from gematlas.engine.run.events import Event, Kind

Settings = Mapping[str, Mapping[str, int]]


class Journal:
    def __init__(self, file: AtlasFile, card: Card, names: Sequence[str], request: str, fresh: bool) -> None:
        self._file, self._card = file, card
        contents = file.read(card)
        run = contents.unfinished
        if fresh or run is None or run.request != request or not _are_probes(run.remaining):
            run = Unfinished(request, [], names)
        self._run = run
        self.atlas = Contents(contents.atlas, run).latest
        """The atlas that the probes start from."""
        self.to_do = list(run.remaining)
        self._resumed = list(run.finished)

    def annotated(self, event: Event) -> Event:
        """Adds to a plan the probes that an earlier start of this run finished."""
        if event.kind is not Kind.PLANNED:
            return event
        return replace(event, kept=[name for name in self._resumed if name not in event.probes])

    def keep(self, record: Record, remaining: Sequence[str]) -> None:
        """Saves a finished probe. If it would outdate earlier results, it is stored as unfinished."""
        finished = [name for name in self._run.finished if name != record.probe] + [record.probe]
        finished = [name for name in finished if name not in remaining]
        waiting = Atlas(self._card, self._run.waiting).with_record(record).records
        run = Unfinished(self._run.request, finished, remaining, waiting)

        def change(old: Contents) -> Contents:
            new = Contents(old.atlas, run).latest
            if any(old.atlas.is_current(name) and not new.is_current(name) for name in remaining):
                return Contents(old.atlas, run)
            return Contents(new, replace(run, waiting={}) if remaining else None)

        self._run = self._file.update(self._card, change).unfinished or self._run


@contextmanager
def open_journal(
    output: Path, card: Card, names: Iterable[str], settings: Settings, seed: int, *, fresh: bool
) -> Iterator[Journal]:
    """Unless `fresh`, it resumes an interrupted run of the same probes, parameters and seed."""
    asked = {catalogue.probe_named(name).name for name in names} or set(catalogue.PROBES)
    in_order = [name for name in catalogue.PROBES if name in asked]
    request = " ".join([*in_order, *sorted(_changed(settings)), f"seed={seed}"])
    file = AtlasFile(output)
    with file.claimed():
        yield Journal(file, card, in_order, request, fresh)


def _are_probes(names: Sequence[str]) -> bool:
    return bool(names) and set(names) <= set(catalogue.PROBES)


def _changed(settings: Settings) -> Iterator[str]:
    for name, values in settings.items():
        probe = catalogue.probe_named(name)
        usual = asdict(probe.settings())
        for parameter, value in asdict(probe.configure(values)).items():
            if value != usual[parameter]:
                yield f"{probe.name}.{parameter}={value}"

"""Simulates workloads and traces under each step, and stores their results as a study."""

import time
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import ClassVar, NamedTuple, Protocol

from gematlas.atlas_data.accel_sim.export import steps
from gematlas.atlas_data.accel_sim.export.plugin.params import PARAMS_FILE
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.model import (
    BASELINE,
    FULL_MODEL,
    TRACED,
    Measurement,
    Mode,
    Outcome,
    Run,
    Study,
)
from gematlas.atlas_data.study.stored import read_study, study_record
from gematlas.atlas_data.util.units import MIB
from gematlas.engine.run.events import Event, Kind
from gematlas.engine.simulator.installation import SimulatorError
from gematlas.engine.simulator.study.jobs import Change, Job, Result
from gematlas.engine.simulator.study.subjects import Subject, TraceSubject, WorkloadSubject
from gematlas.engine.simulator.study.tools import Tools

Workers = Callable[[Sequence[Job]], Generator[list[Change], None, None]]

_STORE_SECONDS = 20
_FIRST = (FULL_MODEL, BASELINE)
"""These steps run first, so that a campaign that is cut short still has the headline figures."""


class _Model(NamedTuple):
    files: dict[str, str]
    digest: str


class Source(Protocol):
    """Where a campaign's subjects and the card's cycles come from."""

    mode: ClassVar[Mode]
    atlas: Atlas

    @property
    def method(self) -> str:
        """How the card's cycles were measured."""

    def subject(self, name: str) -> Subject | str:
        """Returns the subject ready for simulating, or the reason why there is none."""

    def scored(self, simulated: Collection[str]) -> list[Measurement]:
        """Lists all that a complete study covers."""


@dataclass
class Campaign:
    source: Source
    tools: Tools
    folder: Path
    path: Path | None
    """The atlas file that gets the study."""
    report: Callable[[Event], None]
    """Receives the events. It may raise an exception to cancel, and so may `meanwhile`."""
    meanwhile: Callable[[], None] = lambda: None
    note: str = ""
    """The user's sentence on the simulator's build. Without one, the stored study keeps its own."""
    _subjects: dict[str, Subject] = field(default_factory=dict)
    _models: dict[str, _Model] = field(default_factory=dict)
    _results: dict[tuple[str, str], Result] = field(default_factory=dict)

    @property
    def _atlas(self) -> Atlas:
        return self.source.atlas

    @property
    def _is_traced(self) -> bool:
        return self.source.mode is TRACED

    def plan(self, subjects: Sequence[Subject], chosen_steps: Iterable[str], seconds: float) -> list[Job]:
        """Lists the jobs.

        Within a step the longest go first, so that all cores finish at about the same time.
        """
        self._subjects = {subject.measurement.name: subject for subject in subjects}
        order = [step for step in dict.fromkeys((*_FIRST, *steps.STEPS)) if step in chosen_steps]
        return [
            Job(
                each,
                step,
                self._model(step).files,
                self._digest(each, step),
                self.tools,
                self.folder,
                seconds,
            )
            for step in order
            for each in sorted(subjects, key=lambda subject: -subject.work)
        ]

    def outdated(self) -> list[Run]:
        """Returns the stored study's finished runs that had other inputs, and so cannot be mixed with new
        ones.
        """
        earlier = self._stored()
        runs = earlier.runs if earlier else []
        return [run for run in runs if run.outcome is Outcome.DONE and not self._is_current(run)]

    def run(self, jobs: Sequence[Job], workers: Workers, retry: bool) -> Study:
        waiting = self._without_known(jobs, retry)
        kept = [job.name for job in jobs if job.digest not in waiting]
        names = [job.name for job in jobs if job.digest in waiting]
        self.report(Event(Kind.PLANNED, message=self._atlas.card.title, probes=names, kept=kept))
        distinct = [equal[0] for equal in waiting.values()]
        self._build_for(distinct)
        self._report_progress(jobs)
        stored_at = time.monotonic()
        try:
            with closing(workers(distinct)) as polls:
                for changes in polls:
                    for job, result in changes:
                        self._note(waiting[job.digest], result)
                    if any(result for _, result in changes):
                        if time.monotonic() - stored_at > _STORE_SECONDS:
                            self._store()
                            stored_at = time.monotonic()
                        self._report_progress(jobs)
                    self.meanwhile()
        finally:
            study = self._store()
        return study

    def _without_known(self, jobs: Sequence[Job], retry: bool) -> dict[str, list[Job]]:
        """Takes over known results, and groups the other jobs by digest so that equal inputs run once."""
        earlier, waiting = self._stored(), dict[str, list[Job]]()
        done = {
            run.digest: Result(run, earlier.simulator)
            for run in (earlier.runs if earlier else ())
            if earlier and run.outcome is Outcome.DONE
        }
        for job in jobs:
            result = done.get(job.digest) or job.saved()
            if result and retry and result.run.outcome is not Outcome.DONE:
                job.forget()
            elif result:
                self._results[job.key] = job.adopt(result)
            if job.key not in self._results:
                waiting.setdefault(job.digest, []).append(job)
        return waiting

    def _build_for(self, jobs: Sequence[Job]) -> None:
        if any(isinstance(job.subject, WorkloadSubject) for job in jobs):
            self.report(Event(Kind.PROGRESS, message="building the host program"))
            self.tools.build_host()
        if any(PARAMS_FILE in job.files for job in jobs):
            self.report(Event(Kind.PROGRESS, message="building the plug-in"))
            self.tools.build_plugin()

    def _note(self, equal: Sequence[Job], result: Result | None) -> None:
        for job in equal:
            if result is None:
                self.report(Event(Kind.STARTED, job.name))
            else:
                self._results[job.key] = job.adopt(result)
                self.report(Event(Kind.FINISHED, job.name, job.describe(result.run), 1.0, result.run.seconds))

    def _report_progress(self, jobs: Sequence[Job]) -> None:
        ended = [job for job in jobs if job.key in self._results]
        work, whole = (sum(MIB + job.subject.work for job in some) for some in (ended, jobs))
        self.report(Event(Kind.PROGRESS, message=f"{len(ended)} of {len(jobs)} runs", fraction=work / whole))

    def _store(self) -> Study:
        study = self._study()
        if self.path and any(result.run.outcome is Outcome.DONE for result in self._results.values()):
            atlas_files.add_record(self.path, study_record(study), self._atlas.card)
        return study

    def _study(self) -> Study:
        earlier = self._stored()
        runs = {
            (run.workload, run.step): run
            for run in (earlier.runs if earlier else ())
            if self._is_current(run)
        }
        runs |= {key: result.run for key, result in self._results.items()}
        versions = [result.simulator for result in self._results.values() if result.simulator]
        simulator = versions[0] if versions else earlier.simulator if earlier else ""
        workloads = self._measurements({name for name, _ in runs}, earlier)
        keeps_earlier = earlier is not None and any(map(self._is_current, earlier.runs))
        return Study(
            self._atlas,
            workloads,
            list(runs.values()),
            simulator,
            steps.bandwidth_control(self._atlas, counted=self._is_traced),
            self.source.method,
            mode=self.source.mode,
            note=self.note or (earlier.note if earlier and keeps_earlier else ""),
        )

    def _measurements(self, simulated: set[str], earlier: Study | None) -> list[Measurement]:
        """Lists every scored workload, simulated or not, so that a partial study shows as incomplete."""
        found = {one.name: one for one in self.source.scored(simulated)}
        found |= {one.name: one for one in (earlier.workloads if earlier else ()) if one.name in simulated}
        counted = {one.name for one in (earlier.workloads if earlier else ()) if one.cycles} & simulated
        for name in (*simulated, *self._subjects):
            # A trace without counters must not take the card's cycles from the study.
            if (subject := self._subject(name)) and (subject.measurement.cycles or name not in counted):
                found[name] = subject.measurement
        return list(found.values())

    def _stored(self) -> Study | None:
        """Reads the stored study again, since another campaign may be adding to the same file."""
        return read_study(atlas_files.load(self.path), self.source.mode) if self.path else None

    def _is_current(self, run: Run) -> bool:
        if not run.digest.endswith(self._model(run.step).digest):
            return False
        if subject := self._subject(run.workload):
            return run.digest == self._digest(subject, run.step)
        # The trace of an earlier campaign keeps the cycles that it came with.
        return run.digest.startswith(TraceSubject.MARK)

    def _subject(self, name: str) -> Subject | None:
        subject = self._subjects.get(name) or self.source.subject(name)
        return None if isinstance(subject, str) else subject

    def _model(self, step: str) -> _Model:
        if step not in self._models:
            files = steps.step_files(self._atlas, step)
            self._models[step] = _Model(files, self.tools.model_digest(files))
        return self._models[step]

    def _digest(self, subject: Subject, step: str) -> str:
        return f"{subject.digest}-{self._model(step).digest}"


def results_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=folder):
            return folder.resolve()
    except OSError as error:
        raise SimulatorError(
            f"Cannot keep results in {folder}: {error.strerror}. Name another folder with --results."
        ) from error

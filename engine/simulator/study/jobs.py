"""One run of the simulator, and its result in the results folder."""

import json
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.export.plugin.params import PARAMS_FILE
from gematlas.atlas_data.study.model import Outcome, Run
from gematlas.atlas_data.study.traffic import Traffic
from gematlas.atlas_data.util.files import replace_file
from gematlas.atlas_data.util.locks import LockFile
from gematlas.engine.simulator.installation import SimulatorError
from gematlas.engine.simulator.processes import StoppedError, scratch_folder
from gematlas.engine.simulator.running import RunError, Simulation, TimeLimitError
from gematlas.engine.simulator.study.subjects import RefusedRunError, Subject, WrongRunError
from gematlas.engine.simulator.study.tools import Tools

_OUTCOMES = {
    TimeLimitError: Outcome.TIMED_OUT,
    WrongRunError: Outcome.WRONG,
    RefusedRunError: Outcome.REFUSED,
}


class Result(NamedTuple):
    run: Run
    simulator: str = ""
    """The simulator's version, if it ran far enough to print it."""


@dataclass(frozen=True)
class Job:
    subject: Subject
    step: str
    files: Mapping[str, str]
    digest: str
    tools: Tools
    folder: Path
    seconds: float

    @property
    def key(self) -> tuple[str, str]:
        return self.subject.measurement.name, self.step

    @property
    def name(self) -> str:
        return "/".join(self.key)

    @property
    def log(self) -> Path:
        return self.folder / f"{self.digest}.log"

    @property
    def _file(self) -> Path:
        return self.log.with_suffix(".json")

    def saved(self) -> Result | None:
        """Returns the saved result, unless it is missing or damaged, or timed out under a shorter limit."""
        try:
            stored = json.loads(self._file.read_bytes())
            outcome, counts = Outcome(stored["run"]["outcome"]), stored["run"].get("traffic")
            result = Result(
                Run(**stored["run"] | {"outcome": outcome, "traffic": counts and Traffic(**counts)})
            )
            if result.run.outcome is Outcome.TIMED_OUT and stored["limit"] < self.seconds:
                return None
            return self.adopt(result._replace(simulator=str(stored["simulator"])))
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def adopt(self, result: Result) -> Result:
        """Labels the result of a job with equal inputs as this job's."""
        run = replace(result.run, workload=self.subject.measurement.name, step=self.step, digest=self.digest)
        return result._replace(run=run)

    def describe(self, run: Run) -> str:
        if run.cycles:
            real = self.subject.measurement.cycles
            return f"{run.cycles:,.0f} cycles" + (f", {run.cycles / real - 1:+.1%}" if real else "")
        return f"{run.outcome}: {run.note}" + (f"\nIts log is {self.log}" if self.log.is_file() else "")

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def failure(self, note: str, outcome: Outcome = Outcome.FAILED, seconds: float = 0.0) -> Result:
        return Result(Run(*self.key, outcome, None, self.digest, seconds, note))

    def run(self, stop: threading.Event | None = None) -> Result:
        """Runs the job and saves its result.

        A failure from outside the simulator is not saved, so it is tried again.
        """
        stop, lock = stop or threading.Event(), LockFile(self.log.with_suffix(".lock"))
        try:
            # Another campaign may be running the same job.
            while not lock.acquire():
                if stop.wait(1):
                    raise StoppedError("The simulator was stopped.")
            return self.saved() or self._save(*self._simulate(stop))
        except SimulatorError as error:
            return self.failure(str(error))
        except OSError as error:
            return self.failure(f"Cannot write {error.filename or 'its files'}: {error.strerror or error}.")
        finally:
            lock.release()

    def _simulate(self, stop: threading.Event) -> tuple[Result, str]:
        plugin, start = self.tools.plugin if PARAMS_FILE in self.files else None, time.monotonic()
        with scratch_folder() as folder:
            for name, text in self.files.items():
                (folder / name).write_text(text, "utf-8")
            simulation = Simulation(self.tools.installation, folder, plugin, seconds=self.seconds, stop=stop)
            try:
                log, traffic = self.subject.run(simulation, self.tools.host)
            except RunError as error:
                outcome = _OUTCOMES.get(type(error), Outcome.FAILED)
                return self.failure(str(error), outcome, _since(start)), error.log
        run = Run(*self.key, Outcome.DONE, sum(log.cycles), self.digest, _since(start), traffic=traffic)
        return Result(run), log.text

    def _save(self, result: Result, log: str) -> Result:
        version = re.search(r"GPGPU-Sim Simulator Version[^*\n]*", log)
        result = result._replace(simulator=" ".join(version[0].split()) if version else "")
        if result.run.outcome is not Outcome.REFUSED:
            replace_file(self.log, log.encode())
        stored = {"run": asdict(result.run), "simulator": result.simulator, "limit": self.seconds}
        replace_file(self._file, json.dumps(stored).encode())
        return result


Change = tuple[Job, Result | None]
"""A job with None when it has started, or with its result when it has ended."""


def _since(start: float) -> float:
    return round(time.monotonic() - start, 1)

"""Runs jobs as an array on a Slurm cluster, whose nodes share the results folder with this machine."""

import math
import shutil
import subprocess
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import submitit

from gematlas.atlas_data.util.units import MIB
from gematlas.engine.simulator.installation import SimulatorError
from gematlas.engine.simulator.processes import at_exit
from gematlas.engine.simulator.study.jobs import Change, Job, Result
from gematlas.engine.simulator.study.local import RUN_BYTES

_MAX_ARRAY_SIZE = 1000
"""Slurm's default MaxArraySize allows no more."""
_SPARE_MINUTES = 5
_POLL_SECONDS = 0.5
_QUEUE_SECONDS = 5.0
_RESULT_DELAY_SECONDS = 70.0
"""NFS may take a minute to show a file that a node has written."""


def require_slurm() -> None:
    for command in ("sbatch", "srun", "squeue", "scancel"):
        if not shutil.which(command):
            raise SimulatorError(f"Slurm's {command} is not on the PATH. Run this on a node of the cluster.")


def run_on_slurm(jobs: Sequence[Job], max_running: int | None) -> Generator[list[Change], None, None]:
    """Yields what has changed, twice a second. Closing it cancels what is left."""
    for first in range(0, len(jobs), _MAX_ARRAY_SIZE):
        batch = jobs[first : first + _MAX_ARRAY_SIZE]
        folder = Path(mkdtemp(prefix="slurm-", dir=batch[0].folder))
        # Jobs are cancelled by name, so that none is missed if this process is killed while submitting.
        name = f"gematlas-{folder.name}"
        with at_exit('scancel --name="$0"; rm -rf "$1"', name, str(folder)):
            yield from _watch(dict(zip(_submit(batch, folder, name, max_running), batch, strict=True)), name)


def _submit(
    jobs: Sequence[Job], folder: Path, name: str, max_running: int | None
) -> list[submitit.Job[Result]]:
    executor = submitit.SlurmExecutor(folder, max_num_timeout=0)
    executor.update_parameters(
        job_name=name,
        time=math.ceil(jobs[0].seconds / 60) + _SPARE_MINUTES,
        mem=f"{RUN_BYTES // MIB}M",
        cpus_per_task=1,
        array_parallelism=max_running or len(jobs),
        wckey=None,
    )
    try:
        return executor.map_array(Job.run, jobs)
    except submitit.core.utils.FailedJobError as error:
        raise SimulatorError(
            f"Slurm refused the jobs: {str(error).strip()}\n"
            "Choose a partition, an account or memory by sbatch's variables, such as SBATCH_PARTITION."
        ) from error


def _watch(left: dict[submitit.Job[Any], Job], name: str) -> Generator[list[Change], None, None]:
    """Polls squeue.

    The watcher in submitit needs accounting, and without it waits for a lost job for ever.
    """
    started: set[str] = set()
    seen = dict.fromkeys((task.job_id for task in left), asked := time.monotonic())
    while left:
        time.sleep(_POLL_SECONDS)
        if time.monotonic() - asked > _QUEUE_SECONDS:
            asked, queued = time.monotonic(), _queued(name)
            seen |= dict.fromkeys(seen if queued is None else queued, asked)
        changes: list[Change] = []
        for task, job in list(left.items()):
            ended = task.paths.result_pickle.exists() or asked - seen[task.job_id] > _RESULT_DELAY_SECONDS
            if task.job_id not in started and (ended or task.paths.stdout.exists()):
                started.add(task.job_id)
                changes.append((job, None))
            if ended:
                changes.append((left.pop(task), _result(task, job)))
        yield changes


def _queued(name: str) -> list[str] | None:
    """Returns the queued job IDs, or None if the controller does not answer."""
    command = ["squeue", "--noheader", "--all", "--array", f"--name={name}", "--format=%i"]
    answer = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return None if answer.returncode else answer.stdout.split()


def _result(task: submitit.Job[Result], job: Job) -> Result:
    said = (task.stderr() or "").strip().splitlines()[-3:]
    if task.paths.result_pickle.exists():
        outcome, value = submitit.core.utils.pickle_load(task.paths.result_pickle)
        if outcome == "success":
            return Result(*value)
        said = str(value).strip().splitlines()[-1:]
    return job.saved() or job.failure(
        "\n".join([f"Slurm's job {task.job_id} ended without a result.", *said])
    )

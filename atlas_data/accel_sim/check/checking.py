"""Runs every check on a config."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gematlas.atlas_data.accel_sim.check import caches, l1, memory, pipelines, ranges, timings
from gematlas.atlas_data.accel_sim.check.catalogue import Dialect, only_for_traces
from gematlas.atlas_data.accel_sim.check.differences import compare
from gematlas.atlas_data.accel_sim.check.problems import Effect, Problem, Rule, Severity
from gematlas.atlas_data.accel_sim.check.reading import read_config, read_files
from gematlas.atlas_data.accel_sim.check.settings import Config, UnusableError
from gematlas.atlas_data.accel_sim.check.tokens import ConfigFile
from gematlas.atlas_data.model.atlas import Atlas

# A value that an early check refuses is left alone by the later ones, which may divide by it.
_CHECKS = (*ranges.CHECKS, *caches.CHECKS, *l1.CHECKS, *memory.CHECKS, *pipelines.CHECKS, *timings.CHECKS)


@dataclass(frozen=True)
class Report:
    dialect: Dialect
    problems: list[Problem]
    """Sorted by file and line."""
    pages: dict[str, list[str]]
    """The lines of each file that was read."""
    compared_with: str = ""
    fork_options: tuple[str, ...] = ()
    """The names of the options that are taken for a fork's own."""
    older_version: str = ""
    """`3.x` or `4.0` if the config is written for that GPGPU-Sim."""

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity is Severity.ERROR]

    @property
    def summary(self) -> str:
        counts = Counter(p.severity for p in self.problems if p.effect is not Effect.DIFFERS)
        message = (
            f"{_count(counts[Severity.ERROR], 'error')} and {_count(counts[Severity.WARNING], 'warning')}"
        )
        message += f" as {self.dialect}."
        if self.compared_with:
            differences = sum(problem.effect is Effect.DIFFERS for problem in self.problems)
            message += f" {_count(differences, 'difference')} from {self.compared_with}."
        if self.dialect is Dialect.TWO:
            message += " The rules for 2.0 come from reading its source, and were not tested by running it."
        return message


def check_files(paths: Sequence[Path], dialect: Dialect | None = None, atlas: Atlas | None = None) -> Report:
    """Checks config files.

    Unless a dialect is given, they count as 2.0's if an option is known only to 2.0.
    """
    return check(read_files(paths, dialect), atlas)


def check_text(text: str, dialect: Dialect | None = None, atlas: Atlas | None = None) -> Report:
    """Checks a config that is given as text, without looking for the files that it names."""
    return check(read_config([ConfigFile("config", text.encode())], dialect, None), atlas)


def check(config: Config, atlas: Atlas | None = None) -> Report:
    is_complete = not all(
        only_for_traces(name) or name.startswith("specialized_unit_") for name in config.settings
    )
    for run in _CHECKS if is_complete else timings.TRACE_CHECKS:
        with suppress(UnusableError):
            run(config)
    if not is_complete:
        message = (
            "These are only the options for traces. Give the gpgpusim.config before them to check the rest."
        )
        config.report(Severity.NOTE, Effect.CRASH, Rule.MISSING_OPTION, "", message)
    compared = atlas if is_complete else None
    if compared:
        compare(config, compared)
    files = list(config.files)
    problems = sorted(dict.fromkeys(config.problems), key=lambda p: (files.index(p.place.file), p.line or 0))
    title = compared.card.title if compared else ""
    return Report(
        config.dialect, problems, config.files, title, tuple(config.fork_options), config.older_version
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

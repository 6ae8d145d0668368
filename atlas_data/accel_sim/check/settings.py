"""The options in force after reading a config, and the problems found so far."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from gematlas.atlas_data.accel_sim.check.catalogue import OPTIONS, Dialect
from gematlas.atlas_data.accel_sim.check.problems import (
    STOCK_LIMITS,
    Effect,
    Place,
    Problem,
    Rule,
    Severity,
    excerpt,
)
from gematlas.atlas_data.accel_sim.check.values import scan_list, scan_option


class UnusableError(Exception):
    """Stops a check that needs a value whose fault is already reported, so one fault gives one line."""


@dataclass(frozen=True)
class Setting:
    name: str
    value: str
    place: Place
    usable: bool = True


@dataclass
class Config:
    dialect: Dialect
    files: dict[str, list[str]]
    """The lines of each file, in the order of reading."""
    folder: Path | None
    """The simulator's working folder, or None if the config was given as text."""
    settings: dict[str, Setting] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    unusable: set[str] = field(default_factory=set)
    fork_options: dict[str, Setting] = field(default_factory=dict)
    """The options that a fork has added. They are kept apart from `settings`, and no check reads them."""
    old_options: list[str] = field(default_factory=list)
    """The options that it sets under a name from before GPGPU-Sim 4.2."""
    power_model_dropped: bool = False
    older_version: str = ""
    """`3.x` or `4.0` if the config is for such a GPGPU-Sim. `settings` then holds its translation to 4.2."""

    @property
    def is_stock(self) -> bool:
        return not (self.fork_options or self.older_version)

    def text(self, name: str) -> str:
        setting = self.settings.get(name)
        if name in self.unusable or (setting and not setting.usable):
            raise UnusableError(name)
        return setting.value if setting else OPTIONS[self.dialect][name].default

    def number(self, name: str) -> int:
        scanned = scan_option(self.text(name))
        if scanned is None:
            raise UnusableError(name)
        return scanned.value

    def numbers(self, name: str, separator: str, min_count: int, form: str) -> list[int]:
        """Reads a list of numbers, and refuses it if the simulator would find fewer than `min_count`."""
        numbers = scan_list(self.text(name), separator)
        if len(numbers) < min_count or min(numbers) < 0:
            message = f"needs {form}. Of {excerpt(self.text(name))} the simulator reads"
            raise self.refuse(Rule.BAD_VALUE, name, f"-{name} {message} {numbers or 'nothing'}.")
        return numbers

    def cite(self, name: str) -> str:
        """Quotes an option with its value and its place, for a message about another option."""
        setting = self.settings.get(name)
        if setting is None:
            return f"-{name} {self.text(name)} (the default)"
        where = f"line {setting.place.line}" if len(self.files) == 1 else setting.place
        return f"-{name} {setting.value} ({where})"

    def error(self, rule: Rule, name: str, message: str, effect: Effect = Effect.CRASH) -> None:
        if rule in STOCK_LIMITS:
            self.exceeds_stock_limit(rule, name, message, effect)
        else:
            self.report(Severity.ERROR, effect, rule, name, message)

    def exceeds_stock_limit(self, rule: Rule, name: str, message: str, effect: Effect) -> None:
        """Reports an error, or only a warning if the config is for a simulator that may lack the limit."""
        if self.is_stock:
            self.report(Severity.ERROR, effect, rule, name, message)
        else:
            stock = "1.x" if self.dialect is Dialect.ONE else "2.0"
            outcome = "abort" if effect is Effect.CRASH else "hang"
            self.warn(rule, name, f"{message} Stock {stock} would {outcome}; yours may differ.", effect)

    def warn(self, rule: Rule, name: str, message: str, effect: Effect = Effect.MISLEADS) -> None:
        self.report(Severity.WARNING, effect, rule, name, message)

    def refuse(self, rule: Rule, name: str, message: str, effect: Effect = Effect.CRASH) -> UnusableError:
        """Reports an error, and keeps all later checks away from the option."""
        self.error(rule, name, message, effect)
        self.unusable.add(name)
        return UnusableError(name)

    def report(self, severity: Severity, effect: Effect, rule: Rule, name: str, message: str) -> None:
        if setting := self.settings.get(name):
            place = setting.place
        else:
            place = Place(next(iter(self.files)), None)
            if rule is not Rule.MISSING_OPTION and (known := OPTIONS[self.dialect].get(name)):
                message += f" -{name} is not set, and its default is {known.default or 'empty'}."
        self.problems.append(Problem(place, severity, effect, rule, name, message))

    def lacks_file(self, name: str) -> bool:
        # Not Path.is_file, which raises for a name that is too long.
        return self.folder is not None and not os.path.isfile(self.folder / name)  # noqa: PTH113

    @property
    def sms(self) -> int:
        return self.number("gpgpu_n_clusters") * self.number("gpgpu_n_cores_per_cluster")

    @property
    def slices(self) -> int:
        return self.number("gpgpu_n_mem") * self.number("gpgpu_n_sub_partition_per_mchannel")

    @property
    def partitions(self) -> int:
        return self.number("gpgpu_n_chiplet_partition") if self.dialect is Dialect.TWO else 1

"""The options in force after reading a config, and the problems found so far."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from gematlas.atlas_data.accel_sim.check.catalogue import OPTIONS, Dialect
from gematlas.atlas_data.accel_sim.check.problems import Effect, Place, Problem, Rule, Severity, excerpt
from gematlas.atlas_data.accel_sim.check.values import scan_list, scan_option


class UnusableError(Exception):
    """A check needs a value whose fault is reported already. It stops, so that one fault gives one line."""


@dataclass(frozen=True)
class Setting:
    name: str
    value: str
    place: Place
    usable: bool = True


@dataclass
class Config:
    dialect: Dialect
    pages: dict[str, list[str]]
    """The lines of each file, in the order of reading."""
    folder: Path | None
    """Where the simulator is taken to run. None if the config is no file."""
    settings: dict[str, Setting] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    unusable: set[str] = field(default_factory=set)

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

    def numbers(self, name: str, separator: str, least: int, form: str) -> list[int]:
        """A packed value, of which the simulator needs `least` numbers."""
        numbers = scan_list(self.text(name), separator)
        if len(numbers) < least or min(numbers) < 0:
            told = f"needs {form}. Of {excerpt(self.text(name))} the simulator reads"
            raise self.refuse(Rule.BAD_VALUE, name, f"-{name} {told} {numbers or 'nothing'}.")
        return numbers

    def cite(self, name: str) -> str:
        """Another option than the one that a problem is about, with the place of its value."""
        setting = self.settings.get(name)
        if setting is None:
            return f"-{name} {self.text(name)} (the default)"
        where = f"line {setting.place.line}" if len(self.pages) == 1 else setting.place
        return f"-{name} {setting.value} ({where})"

    def error(self, rule: Rule, name: str, message: str, effect: Effect = Effect.CRASH) -> None:
        self.report(Severity.ERROR, effect, rule, name, message)

    def warn(self, rule: Rule, name: str, message: str, effect: Effect = Effect.MISLEADS) -> None:
        self.report(Severity.WARNING, effect, rule, name, message)

    def refuse(self, rule: Rule, name: str, message: str, effect: Effect = Effect.CRASH) -> UnusableError:
        """An error after which no other check looks at the option."""
        self.error(rule, name, message, effect)
        self.unusable.add(name)
        return UnusableError(name)

    def report(self, severity: Severity, effect: Effect, rule: Rule, name: str, message: str) -> None:
        if setting := self.settings.get(name):
            place = setting.place
        else:
            place = Place(next(iter(self.pages)), None)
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

"""The definition of a probe: its parameters, a measurement, and a pure inference from that measurement."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inconclusive
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.typed_numbers import parse_count, parse_size
from gematlas.engine.devices.device import LaunchError, UnsupportedError
from gematlas.engine.measure.check import Check
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.policy_search import CacheSet

Evidence = Mapping[str, NDArray[Any]]
P = TypeVar("P")


class ParameterError(GemAtlasError):
    """A probe or parameter does not exist, or a value is outside its range."""


@dataclass(frozen=True)
class Parameter:
    """One integer setting. The window's form, the command line and the stored attributes derive from it."""

    name: str
    default: int
    low: int
    high: int
    help: str
    unit: int = 0
    """If the parameter is a size, this is the number of bytes in its unit."""

    def read(self, text: str) -> int:
        """Parses a value that a user typed."""
        return parse_size(text, self.unit) if self.unit else parse_count(text)


def parameter(default: int, low: int, high: int, help: str, unit: int = 0) -> int:
    """Declares a field of a probe's settings dataclass."""
    return field(default=default, metadata={"low": low, "high": high, "help": help, "unit": unit})


@dataclass(frozen=True)
class Result:
    """The findings and maps that a probe infers from its evidence."""

    findings: dict[str, Finding]
    maps: dict[str, Array] = field(default_factory=dict)

    def add(self, findings: Mapping[str, Finding]) -> None:
        self.findings.update(findings)

    @contextmanager
    def attempt(self, *keys: str, evidence: str = "") -> Iterator[None]:
        """If the block raises InconclusiveError, marks these findings inconclusive and keeps the others."""
        try:
            yield
        except InconclusiveError as error:
            self.findings.update(dict.fromkeys(keys, inconclusive(str(error), evidence)))


@contextmanager
def optional_part(evidence: dict[str, Array]) -> Iterator[None]:
    """If the block cannot run, keeps the evidence so far, and stores the reason in it as `obstacle`."""
    try:
        yield
    except (InconclusiveError, UnsupportedError, LaunchError) as error:
        if not evidence:
            raise
        reason = error.reason if isinstance(error, LaunchError) else str(error)
        evidence["obstacle"] = Array(np.array(reason), (), "", "Why the probe went no further")


def declared_findings(probe: str) -> tuple[schema.Key[Any], ...]:
    """Returns the findings that the schema declares for a probe, without those that only detail another."""
    keys = [key for key in schema.KEYS.values() if key.probe == probe]
    return tuple(key for key in keys if key.rpartition(".")[0] not in keys)


class Seconds(NamedTuple):
    """How long a probe takes with its default parameters, once its code is compiled."""

    card: float = 1.0
    twin: float = 1.0


class Loop(Enum):
    """The compiled host loops that a probe can call."""

    POLICIES = auto()
    """Runs access sequences through candidate replacement policies."""
    CACHES = auto()
    """Runs accesses through the cache model."""


@dataclass(frozen=True)
class Probe(Generic[P]):
    """Everything that is known about one probe. Plans, presets, `verify` and `replay` derive from this."""

    name: str
    title: str
    summary: str
    needs: tuple[str, ...]
    """The probe runs only if these findings are conclusive. The probes that find them are run first."""
    finds: tuple[str, ...]
    """The main findings. Other probes may need them, and they carry the reason if the probe fails."""
    settings: type[P]
    measure: Callable[[ProbeContext, P], dict[str, Array]]
    infer: Callable[[Evidence, Atlas], Result]
    """This is a pure function, so stored evidence gives the same result again."""
    uses: tuple[str, ...] = ()
    """These are planned like `needs`, but the probe still runs if they are inconclusive."""
    presets: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """Parameter values by preset. The `quick` preset runs only the probes that name it here."""
    seconds: Seconds = field(default_factory=Seconds)
    kernels: tuple[Callable[[int], object], ...] = ()
    """Each function compiles a generated kernel for an architecture, while earlier probes run."""
    loops: tuple[Loop, ...] = ()
    """These are also compiled while earlier probes run."""
    checks: tuple[Check, ...] = ()
    """The tests of its findings on fresh data, which `verify` runs."""
    repeat_check: str = ""
    """The name of a check that runs the probe again and compares the findings, if it has one."""
    cache_sets: Mapping[str, Callable[[ProbeContext], CacheSet]] = field(default_factory=dict)
    """For each cache whose policy it finds, how `replay` and `verify` get one set of that cache."""
    finds_layout: bool = False
    """Whether it numbers SMs or slices, and so must run again when an atlas is used on another card."""
    finds_placement: bool = False
    """Whether it maps addresses to slices or sets, so that its findings hold only for the probed card."""

    def __post_init__(self) -> None:
        schema.allow_extension_keys(self.finds)

    @property
    def parameters(self) -> list[Parameter]:
        declared = fields(self.settings)  # type: ignore[arg-type]
        return [Parameter(item.name, item.default, **item.metadata) for item in declared]  # type: ignore[arg-type]

    def parameter_named(self, name: str) -> Parameter:
        known = {item.name: item for item in self.parameters}
        if name not in known:
            raise ParameterError(f"{self.name} has no parameter {name}. It has: {', '.join(known)}.")
        return known[name]

    def configure(self, values: Mapping[str, int]) -> P:
        """Returns the probe's settings with these values, after checking their names and ranges."""
        for name, value in values.items():
            item = self.parameter_named(name)
            if not item.low <= value <= item.high:
                raise ParameterError(
                    f"{self.name}.{name} must be from {item.low} to {item.high}, not {value}."
                )
        return self.settings(**values)

    def configure_as_stored(self, stored: Mapping[str, Any]) -> P:
        """Returns the settings of an earlier run, leaving out parameters that no longer exist."""
        return self.configure({p.name: int(stored[p.name]) for p in self.parameters if p.name in stored})

"""What a probe is: parameters, a measurement, and a pure inference from it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inconclusive
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.typed_numbers import parse_count, parse_size
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError

Evidence = Mapping[str, NDArray[Any]]
P = TypeVar("P")


class ParameterError(GemAtlasError):
    """A probe or parameter does not exist, or a value is outside its range."""


@dataclass(frozen=True)
class Parameter:
    """One whole-number setting. The form, the flags and the stored attributes all derive from it."""

    name: str
    default: int
    low: int
    high: int
    help: str
    unit: int = 0
    """For a size, the bytes that it counts in."""

    def read(self, text: str) -> int:
        return parse_size(text, self.unit) if self.unit else parse_count(text)


def parameter(default: int, low: int, high: int, help: str, unit: int = 0) -> int:
    """Declares a field of a probe's settings dataclass."""
    return field(default=default, metadata={"low": low, "high": high, "help": help, "unit": unit})


@dataclass(frozen=True)
class Result:
    findings: dict[str, Finding]
    maps: dict[str, Array] = field(default_factory=dict)

    @contextmanager
    def attempt(self, *keys: str, evidence: str = "") -> Iterator[None]:
        """If the block cannot conclude, these findings carry the reason and the others stand."""
        try:
            yield
        except InconclusiveError as error:
            self.findings.update(dict.fromkeys(keys, inconclusive(str(error), evidence)))


@dataclass(frozen=True)
class Probe(Generic[P]):
    name: str
    title: str
    summary: str
    needs: tuple[str, ...]
    """Findings that must be conclusive first. Their probes are run as required."""
    finds: tuple[str, ...]
    """Its main findings: those that others may need, and that carry the reason if it cannot conclude."""
    settings: type[P]
    measure: Callable[[ProbeContext, P], dict[str, Array]]
    infer: Callable[[Evidence, Atlas], Result]
    """Pure: stored evidence and the earlier probes' results give the same result again."""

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
        for name, value in values.items():
            item = self.parameter_named(name)
            if not item.low <= value <= item.high:
                raise ParameterError(
                    f"{self.name}.{name} must be from {item.low} to {item.high}, not {value}."
                )
        return self.settings(**values)

"""One thing that a kernel's author could change, and the values that it could take."""

from collections.abc import Callable
from dataclasses import dataclass

from gematlas.atlas_data.traces.kernel import Kernel
from gematlas.engine.traffic.patterns.pattern import Symptom


@dataclass(frozen=True, eq=False)
class Variant:
    value: str
    """As a table or an axis shows it."""
    action: str
    """A sentence that says what to do. It is empty if nobody would be advised to."""
    kernel: Callable[[], Kernel]
    pattern: str = ""
    """The whole text of the changed pattern, if it is one."""


@dataclass(frozen=True, eq=False)
class Change:
    name: str
    """As `--sweep` takes it."""
    title: str
    variants: tuple[Variant, ...]
    current: int
    """The index of the variant that changes nothing."""
    cures: Symptom
    unimodal: bool = False
    """Whether the variants get better up to the best one and worse after it, so that a search can stop."""

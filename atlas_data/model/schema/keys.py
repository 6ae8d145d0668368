"""The types that declare findings and maps, and the registry of all declarations."""

import difflib
import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gematlas.atlas_data.model.finding import Finding, inconclusive, inferred, measured
from gematlas.atlas_data.model.schema.domains import Domain
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import AtlasError

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class UnknownKeyError(AtlasError, LookupError):
    """The program asked for a finding or map that the schema does not declare."""


class Group(StrEnum):
    """The headings under which findings are shown, in order."""

    CARD = "Card"
    TOPOLOGY = "Topology"
    LATENCY = "Latency"
    BANDWIDTH = "Bandwidth"
    L1 = "L1 cache"
    L2_SLICES = "L2 slices"
    L2_SETS = "L2 sets"
    L2_REPLACEMENT = "L2 replacement"
    L2_COHERENCE = "L2 coherence"
    CONSTANT = "Constant caches"
    INSTRUCTION = "Instruction caches"
    PIPELINES = "Instruction timings"
    DRAM = "DRAM"
    TLB = "TLBs"
    CURVES = "Capacity curves"
    WORKLOADS = "Workload timings"
    SIMULATION = "Simulator accuracy"
    OTHER = "Other findings"


class Key(str, Generic[T_co]):
    """A declared finding. It is the stored key itself, so it works wherever that string does."""

    domain: Domain[T_co]
    unit: str
    label: str
    """A plain title that can stand alone, such as "L2 associativity"."""
    meaning: str
    group: Group
    probe: str
    """The probe or command that gives the finding. It is empty for what the driver reports."""

    def __new__(
        cls, name: str, domain: Domain[T_co], unit: str, label: str, meaning: str, group: Group, probe: str
    ) -> Self:
        key = super().__new__(cls, name)
        key.domain, key.unit, key.label, key.meaning = domain, unit, label, meaning
        key.group, key.probe = group, probe
        return key

    def __reduce__(self) -> tuple[Any, ...]:
        return key_named, (str(self),)

    def measured(self, value: ArrayLike, method: str, evidence: str, **trust: Any) -> dict[str, Finding]:
        """Returns `{key: finding}` for a value read off the samples. Join several with `|`."""
        return {self: measured(value, self.unit, method, evidence, **trust)}

    def inferred(self, value: ArrayLike, method: str, evidence: str, **trust: Any) -> dict[str, Finding]:
        """Returns `{key: finding}` for a value concluded from the samples through a model."""
        return {self: inferred(value, self.unit, method, evidence, **trust)}

    def inconclusive(self, reason: str, evidence: str = "", **trust: Any) -> dict[str, Finding]:
        return {self: inconclusive(reason, evidence, **trust)}


class MapKey(str):
    """A declared map. As a string it is the map's name within its probe's record."""

    probe: str
    domain: Domain[Any]
    axes: tuple[str, ...]
    unit: str
    label: str
    meaning: str

    def __new__(
        cls, probe: str, name: str, domain: Domain[Any], axes: str, unit: str, label: str, meaning: str
    ) -> Self:
        key = super().__new__(cls, name)
        key.probe, key.domain, key.axes = probe, domain, tuple(axes.split(" × "))
        key.unit, key.label, key.meaning = unit, label, meaning
        return key

    def __reduce__(self) -> tuple[Any, ...]:
        return find_map, (self.probe, str(self))

    def of(self, data: ArrayLike, description: str = "") -> dict[str, Array]:
        """Returns `{name: array}`, described by the map's meaning unless a description is given."""
        return {self: Array(np.asarray(data), self.axes, self.unit, description or self.meaning)}


KEYS: dict[str, Key[Any]] = {}
"""Every single finding, in the order of declaration."""
FAMILIES: list["Family[Any]"] = []
MAPS: dict[tuple[str, str], MapKey] = {}
"""Every map, by its probe and name."""
_EXTENSION_KEYS: set[str] = set()


@dataclass(frozen=True, eq=False)
class Family(Generic[T_co]):
    """Findings that differ only in parts of their key. Calling it with those parts gives the key."""

    template: str
    """The key with a named field for each part, such as `tlb.l{level}.reach`."""
    domain: Domain[T_co]
    unit: str
    label: str
    meaning: str
    group: Group
    probe: str
    parts: Mapping[str, Mapping[str, str] | str]
    """For each field, its values with the words that label them, or else a regular expression."""

    def __call__(self, *values: str | int) -> Key[T_co]:
        name = self.template.format_map(dict(zip(self.parts, values, strict=True)))
        if (key := self.member(name)) is None:
            raise UnknownKeyError(f"{name} is not a finding of the form {self.template}.")
        return key

    def match(self, name: str) -> dict[str, str] | None:
        """Returns the parts of a key, or None if it is not of this family."""
        fields = {
            field: f"(?P<{field}>{values if isinstance(values, str) else '|'.join(values)})"
            for field, values in self.parts.items()
        }
        found = re.fullmatch(self.template.replace(".", r"\.").format_map(fields), name)
        return found.groupdict() if found else None

    def member(self, name: str) -> Key[T_co] | None:
        if (parts := self.match(name)) is None:
            return None
        words = {
            field: parts[field] if isinstance(values, str) else values[parts[field]]
            for field, values in self.parts.items()
        }
        label, meaning = self.label.format_map(words), self.meaning.format_map(words)
        return Key(name, self.domain, self.unit, label, meaning, self.group, self.probe)

    def members(self) -> list[Key[T_co]]:
        """Returns every key of the family, or none if a part can take any value."""
        if any(isinstance(values, str) for values in self.parts.values()):
            return []
        return [self(*values) for values in itertools.product(*self.parts.values())]


@dataclass(frozen=True)
class Section:
    """Declares the findings and maps that one probe gives under one heading."""

    probe: str
    group: Group

    def key(self, name: str, domain: Domain[T], unit: str, label: str, meaning: str) -> Key[T]:
        if name in KEYS:
            raise ValueError(f"the finding {name} is declared twice")
        KEYS[name] = key = Key(name, domain, unit, label, meaning, self.group, self.probe)
        return key

    def family(
        self,
        template: str,
        domain: Domain[T],
        unit: str,
        label: str,
        meaning: str,
        **parts: Mapping[str, str] | str,
    ) -> Family[T]:
        FAMILIES.append(
            family := Family(template, domain, unit, label, meaning, self.group, self.probe, parts)
        )
        return family

    def map(self, name: str, domain: Domain[Any], axes: str, unit: str, label: str, meaning: str) -> MapKey:
        """Declares a map. Several axes are written as in "sm × slice"."""
        if (self.probe, name) in MAPS:
            raise ValueError(f"the map {name} of {self.probe} is declared twice")
        MAPS[self.probe, name] = key = MapKey(self.probe, name, domain, axes, unit, label, meaning)
        return key


def find_key(name: str) -> Key[Any] | None:
    """Returns the declaration of a stored key, or None if it comes from an extension or a later version."""
    if isinstance(name, Key):
        return name
    return KEYS.get(name) or next(filter(None, (family.member(name) for family in FAMILIES)), None)


def key_named(name: str) -> Key[Any]:
    """Returns the declaration of a key, and raises UnknownKeyError if there is none."""
    if (key := find_key(name)) is None:
        similar = "".join(f" Did you mean {other}?" for other in difflib.get_close_matches(name, KEYS, 1))
        raise UnknownKeyError(f"There is no finding {name}.{similar}")
    return key


def allow_extension_keys(names: Iterable[str]) -> None:
    """Lets code ask for the findings of a user's own probe, which the schema need not declare."""
    _EXTENSION_KEYS.update(name for name in names if find_key(name) is None)


def probe_of(name: str) -> str:
    """Returns the probe that gives a finding, or "" for an extension's. A mistyped key raises an error."""
    if any(f"{name}.".startswith(f"{own}.") for own in _EXTENSION_KEYS):
        return ""
    return key_named(name).probe


def find_map(probe: str, name: str) -> MapKey | None:
    return MAPS.get((probe, name))


def label_of(name: str) -> str:
    """Returns the plain title of any stored key. An undeclared key is its own title."""
    return key.label if (key := find_key(name)) else name


def group_of(name: str) -> Group:
    return key.group if (key := find_key(name)) else Group.OTHER

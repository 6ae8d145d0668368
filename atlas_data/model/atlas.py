"""One card's findings, with the evidence behind each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, overload

from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.caches import Cache
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.finding import Finding, Status, inconclusive
from gematlas.atlas_data.model.l1 import L1
from gematlas.atlas_data.model.l2 import L2
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.model.schema import Key, MapKey
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import AtlasError
from gematlas.atlas_data.util.text import one_line

T = TypeVar("T")
Default = TypeVar("Default")

BENCH = "bench"
PIPELINES = "pipelines"
STUDY = "study"
TRACED_STUDY = "traced_study"
STUDIES = (TRACED_STUDY, STUDY)
"""The studies are the only records that may come from another card than their atlas."""
EDIT = "edit"
"""The record of a what-if atlas. Its parameters are the edits, and its conditions describe the original."""
_NEVER_FOUND = (
    *(f"const.{level}.slices" for level in ("l0", "l1", "gcc")),
    *(f"{level}.latency.near.chained" for level in ("l2", "dram")),
    "const.gcc.per_sm",
)
"""Keys that code builds from a pattern although no probe gives them."""
_COMMANDS = dict.fromkeys((BENCH, PIPELINES), "`gematlas bench`") | dict.fromkeys(
    STUDIES, "`gematlas simulate`"
)


@dataclass(frozen=True, eq=False)
class Atlas:
    card: Card
    records: Mapping[str, Record] = field(default_factory=dict)
    """The latest run of each probe, in the order they ran."""

    def with_record(self, record: Record) -> "Atlas":
        others = {name: kept for name, kept in self.records.items() if name != record.probe}
        return Atlas(self.card, {**others, record.probe: record})

    def is_current(self, probe: str) -> bool:
        """Returns False if the probe never ran, or built on a run that has since been replaced."""
        return probe in self._current

    @cached_property
    def _current(self) -> set[str]:
        runs: dict[str, str] = {}
        while ready := {
            name: record.run
            for name, record in self.records.items()
            if name not in runs and record.inputs.items() <= runs.items()
        }:
            runs |= ready
        return set(runs)

    def is_foreign(self, probe: str) -> bool:
        """Returns whether the record is a study that was made on another card."""
        own = self.card.identity
        return probe in STUDIES and self.records[probe].conditions.get("card_identity", own) != own

    def title_of(self, probe: str) -> str:
        """Returns the title of the card that a record comes from."""
        if not self.is_foreign(probe):
            return self.card.title
        conditions = self.records[probe].conditions
        return f"{conditions.get('card')} (another card, {conditions['card_identity']})"

    @cached_property
    def findings(self) -> Mapping[str, Finding]:
        found = self.card.findings()
        if EDIT in self.records and self.records[EDIT].conditions.get("l2_bytes") != self.card.l2_bytes:
            size, method = schema.CARD_L2_BYTES, "Follows from the edited geometry of L2."
            found[size] = Finding(self.card.l2_bytes, size.unit, Status.HYPOTHETICAL, method)
        for name, record in self.records.items():
            for key, finding in record.findings.items():
                path = f"/probes/{name}" + (f"/evidence/{finding.evidence}" if finding.evidence else "")
                if self.is_foreign(name):
                    method = f"On {self.title_of(name)}. {finding.method}".strip()
                    found[key] = replace(finding, evidence=path, method=method)
                elif self.is_current(name):
                    found[key] = replace(finding, evidence=path)
                else:
                    found[key] = inconclusive(f"it built on a run since replaced: run `{name}` again", path)
        return found

    @cached_property
    def l2(self) -> L2:
        return L2(self)

    @cached_property
    def l1(self) -> L1:
        return L1(self)

    @cached_property
    def caches(self) -> Mapping[str, Cache]:
        """The caches "l1", "l2", "const.l0", "const.l1" and "const.gcc"."""
        return {name: Cache(self, keys) for name, keys in schema.CACHES.items()}

    def is_conclusive(self, name: str) -> bool:
        """Returns whether a finding has a value. The name may be one that the schema does not declare."""
        return name in self.findings and self.findings[name].conclusive

    def knows(self, *keys: Key[Any] | str) -> bool:
        """Returns whether all these findings are present and conclusive."""
        for key in keys:
            if key not in self.findings and key not in _NEVER_FOUND:
                schema.probe_of(key)  # A mistyped key must fail, and not pass for a missing finding.
        return all(map(self.is_conclusive, keys))

    @overload
    def value(self, key: Key[T]) -> T: ...
    @overload
    def value(self, key: str) -> Any: ...
    def value(self, key: str) -> Any:
        """Returns a finding's value, or raises AtlasError with the reason why there is none."""
        if key not in self.findings:
            raise AtlasError(f"This atlas has no finding {key}: {self._why_absent(schema.probe_of(key))}.")
        if not self.findings[key].conclusive:
            raise AtlasError(f"{key} is inconclusive in this atlas: {one_line(self.findings[key].reason)}.")
        return self.findings[key].value

    @overload
    def value_or(self, key: Key[T], otherwise: Default) -> T | Default: ...
    @overload
    def value_or(self, key: str, otherwise: Any) -> Any: ...
    def value_or(self, key: str, otherwise: Any) -> Any:
        return self.findings[key].value if self.knows(key) else otherwise

    @overload
    def has_map(self, key: MapKey, /) -> bool: ...
    @overload
    def has_map(self, probe: str, name: str, /) -> bool: ...
    def has_map(self, key: Any, name: str = "", /) -> bool:
        """Returns whether a map is present. An extension's map is named by its probe and its name."""
        probe, name = (key, name) if name else (key.probe, key)
        return self.is_current(probe) and name in self.records[probe].maps

    @overload
    def map(self, key: MapKey, /) -> NDArray[Any]: ...
    @overload
    def map(self, probe: str, name: str, /) -> NDArray[Any]: ...
    def map(self, key: Any, name: str = "", /) -> NDArray[Any]:
        probe, name = (key, name) if name else (key.probe, key)
        if not self.has_map(probe, name):
            remedy = self._why_absent(probe) if EDIT in self.records else f"run the `{probe}` probe"
            raise AtlasError(f"This atlas has no {name} map: {remedy}.")
        return self.records[probe].maps[name].data

    def _why_absent(self, probe: str) -> str:
        source = _COMMANDS.get(probe) or (f"the `{probe}` probe" if probe else "its probe")
        if EDIT in self.records:
            return "the original atlas lacked it, or it no longer applies after the edits"
        return f"{source} did not find it" if probe in self.records else f"{source} has not been run"

    def evidence(self, path: str) -> Array:
        """Returns the array that a finding's `evidence` names."""
        match path.split("/"):
            case ["", "probes", probe, "evidence", name] if probe in self.records:
                if name in self.records[probe].evidence:
                    return self.records[probe].evidence[name]
        raise AtlasError(f"{path} is not an array of evidence in this atlas.")

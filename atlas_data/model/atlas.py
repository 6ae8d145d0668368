"""One card's findings, with the evidence behind each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.finding import Finding, inconclusive
from gematlas.atlas_data.model.l1 import L1
from gematlas.atlas_data.model.l2 import L2
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import AtlasError
from gematlas.atlas_data.util.text import one_line

BENCH = "bench"
STUDY = "study"
"""The one record that may be of another card than its atlas."""


@dataclass(frozen=True, eq=False)
class Atlas:
    card: Card
    records: Mapping[str, Record] = field(default_factory=dict)
    """The latest run of each probe, in the order they ran."""

    def with_record(self, record: Record) -> "Atlas":
        others = {name: kept for name, kept in self.records.items() if name != record.probe}
        return Atlas(self.card, {**others, record.probe: record})

    def is_current(self, probe: str) -> bool:
        """False if the probe never ran, or built on a run that has since been replaced."""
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
        """Whether the record is a study that was made on another card."""
        own = self.card.identity
        return probe == STUDY and self.records[probe].conditions.get("card_identity", own) != own

    def title_of(self, probe: str) -> str:
        """The card that a record is of."""
        if not self.is_foreign(probe):
            return self.card.title
        conditions = self.records[probe].conditions
        return f"{conditions.get('card')} (another card, {conditions['card_identity']})"

    @cached_property
    def findings(self) -> Mapping[str, Finding]:
        found = self.card.findings()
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

    def knows(self, *keys: str) -> bool:
        """Whether all these findings are there and conclusive."""
        return all(key in self.findings and self.findings[key].conclusive for key in keys)

    def value(self, key: str) -> Any:
        if key not in self.findings:
            raise AtlasError(f"This atlas has no finding {key}: its probe has not been run.")
        if not self.findings[key].conclusive:
            raise AtlasError(f"{key} is inconclusive in this atlas: {one_line(self.findings[key].reason)}.")
        return self.findings[key].value

    def value_or(self, key: str, otherwise: Any) -> Any:
        return self.findings[key].value if self.knows(key) else otherwise

    def has_map(self, probe: str, name: str) -> bool:
        return self.is_current(probe) and name in self.records[probe].maps

    def map(self, probe: str, name: str) -> NDArray[Any]:
        if not self.has_map(probe, name):
            raise AtlasError(f"This atlas has no {name} map: run the `{probe}` probe.")
        return self.records[probe].maps[name].data

    def evidence(self, path: str) -> Array:
        """The array that a finding's `evidence` names."""
        match path.split("/"):
            case ["", "probes", probe, "evidence", name] if probe in self.records:
                if name in self.records[probe].evidence:
                    return self.records[probe].evidence[name]
        raise AtlasError(f"{path} is not an array of evidence in this atlas.")

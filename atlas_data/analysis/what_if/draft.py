"""An atlas while it is being edited."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from gematlas.atlas_data.accel_sim.export import bench_costs
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import BENCH, EDIT, STUDIES, Atlas
from gematlas.atlas_data.model.finding import Finding, Status
from gematlas.atlas_data.model.record import Record, Scalar
from gematlas.atlas_data.model.schema import Key, MapKey
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.version import installed_version

T = TypeVar("T")

BY_EDIT = "Set by an edit."


class EditError(GemAtlasError):
    """An edit names no setting, or asks for something that no cache can be."""


class Edit(NamedTuple):
    value: Any
    text: str
    """The value as it is shown and stored."""


class Draft:
    """Holds the findings and maps of the new atlas. `original` stays as it was."""

    def __init__(self, original: Atlas, edits: Mapping[str, Edit]) -> None:
        self.original, self.edits, self.card = original, edits, original.card
        kept = [r for name, r in original.records.items() if original.is_current(name)]
        self._records = {record.probe: record for record in kept if record.probe not in (EDIT, *STUDIES)}
        self._findings = {name: dict(record.findings) for name, record in self._records.items()}
        self._maps = {name: dict(record.maps) for name, record in self._records.items()}
        self._changed: set[str] = set()
        self._keep_microbenchmarks_only()

    def wanted(self, key: Key[T]) -> T:
        """Returns the edited value of a finding, or else the original one."""
        value: T = self.edits[key].value if key in self.edits else self.original.value(key)
        return value

    def map(self, key: MapKey) -> NDArray[Any]:
        """Returns a map as the edits have left it so far."""
        return self._maps[key.probe][key].data

    @property
    def has_copies(self) -> bool:
        key = schema.L2_COPY_WAYS
        return not self.original.knows(key) or self.wanted(key) > 0

    def differs(self, *keys: Key[Any]) -> bool:
        """Returns whether any of these findings is edited to another value."""
        return any(
            key in self.edits and self.edits[key].value != self.original.value_or(key, None) for key in keys
        )

    def set(self, key: Key[Any], value: object, method: str = BY_EDIT) -> None:
        finding = Finding(value, key.unit, Status.HYPOTHETICAL, method)
        key.domain.check(key, finding.value)
        self._findings[self._touch(key.probe)][key] = finding

    def derive(self, key: Key[Any], value: object, method: str) -> None:
        """Updates a finding that follows from the edits, unless it is unknown, unchanged or itself edited."""
        if key not in self.edits and self.original.value_or(key, value) != value:
            self.set(key, value, method)

    def set_maps(self, probe: str, maps: Mapping[str, Array]) -> None:
        self._maps[self._touch(probe)].update(maps)

    def set_map(self, key: MapKey, data: Any) -> None:
        self.set_maps(key.probe, key.of(data, f"Hypothetical. {key.meaning}"))

    def remove(self, *keys: Key[Any] | MapKey | None) -> None:
        for key in filter(None, keys):
            stored: dict[str, Any] = (self._maps if isinstance(key, MapKey) else self._findings).get(
                key.probe, {}
            )
            if stored.pop(key, None) is not None:
                self._touch(key.probe)

    def remove_probe(self, probe: str) -> None:
        for table in (self._records, self._findings, self._maps):
            table.pop(probe, None)

    def finish(self) -> Atlas:
        # New run numbers keep a reader from reusing records that it has cached from the original.
        runs = {name: secrets.token_hex(8) for name in self._records}
        records = {
            name: replace(
                self._edited_record(name) if name in self._changed else record,
                run=runs[name],
                inputs={source: runs[source] for source in record.inputs if source in runs},
            )
            for name, record in self._records.items()
        }
        card = replace(self.card, hypothetical=True, identity=f"what-if-{secrets.token_hex(6)}")
        return Atlas(card, records | {EDIT: self._record_of_edits()})

    def _touch(self, probe: str) -> str:
        if probe not in self._records:
            self._records[probe], self._findings[probe], self._maps[probe] = Record(probe, {}), {}, {}
        self._changed.add(probe)
        return probe

    def _keep_microbenchmarks_only(self) -> None:
        """Drops the card's timings, except those that the export needs to differ only by the edits."""
        costs = [cost for cost in vars(bench_costs).values() if isinstance(cost, bench_costs.Cost)]
        needed = {key for cost in costs for key in cost.keys} | bench_costs.TRACE_KEYS
        method = "Assumed to be as on the original card. The Accel-Sim export derives a fixed cost from it."
        findings = self._findings.get(BENCH, {})
        for name, finding in list(findings.items()):
            del findings[name]
            self._touch(BENCH)
            if name in needed and finding.conclusive:
                self.set(schema.key_named(name), finding.value, method)

    def _edited_record(self, probe: str) -> Record:
        """Keeps only the evidence behind findings that still stand."""
        record, findings = self._records[probe], self._findings[probe]
        cited = {finding.evidence for finding in findings.values()}
        trials = tuple(f"{cache}." for cache in _caches_with_measured_policy(findings.items()))
        evidence = {
            name: array for name, array in record.evidence.items() if name in cited or name.startswith(trials)
        }
        sass = record.sass if evidence else {}
        return replace(record, findings=findings, maps=self._maps[probe], evidence=evidence, sass=sass)

    def _record_of_edits(self) -> Record:
        card, earlier = self.original.card, self.original.records.get(EDIT, Record(EDIT, {}))
        origin: dict[str, Scalar] = {
            "card": card.title,
            "card_identity": card.identity,
            "l2_bytes": card.l2_bytes,
        }
        return Record(
            EDIT,
            {},
            parameters={**earlier.parameters, **{str(key): edit.text for key, edit in self.edits.items()}},
            conditions={**origin, **earlier.conditions, "gematlas": installed_version()},
        )


def _caches_with_measured_policy(findings: Iterable[tuple[str, Finding]]) -> list[str]:
    measured = {name for name, finding in findings if finding.status is not Status.HYPOTHETICAL}
    return [name for name, keys in schema.CACHES.items() if keys.policy in measured]

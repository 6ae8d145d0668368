"""Reads an atlas's findings for a config, and cites each in the comment of the option that it sets."""

from dataclasses import dataclass, field
from typing import Any

from gematlas.atlas_data.accel_sim.export.calibration import Calibration, shipped_calibration
from gematlas.atlas_data.accel_sim.export.options import Origin, Source, assumed
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.finding import Status
from gematlas.atlas_data.model.schema import Key, MapKey
from gematlas.atlas_data.util.export_files import ExportError

_POLICY_LETTERS = {"lru": "L", "fifo": "F"}


@dataclass(frozen=True)
class Facts:
    atlas: Atlas
    calibration: Calibration = field(default_factory=shipped_calibration)

    @property
    def card(self) -> Card:
        return self.atlas.card

    @property
    def sms(self) -> int:
        return self.count(schema.SMS) if self.knows(schema.SMS) else self.card.sms

    def knows(self, *keys: Key[Any]) -> bool:
        return self.atlas.knows(*keys)

    def number(self, key: Key[float]) -> float:
        """Returns a finding that must be a positive number."""
        value = self.atlas.value(key)
        if isinstance(value, bool) or not isinstance(value, int | float) or value <= 0:
            raise ExportError(f"{key} is {value!r} in this atlas, and a config needs a positive number.")
        return value

    def count(self, key: Key[int]) -> int:
        """Returns a finding that must be a positive whole number."""
        value = self.number(key)
        if value != int(value):
            raise ExportError(f"{key} is {value!r} in this atlas, and a config needs a whole number.")
        return int(value)

    def quote(self, *keys: Key[Any]) -> str:
        """Writes each of these findings that is known as `key = value`."""
        return ", ".join(self._quoted(key) for key in keys if self.knows(key))

    def origin(self, *keys: Key[Any]) -> Origin:
        statuses = {self.atlas.findings[key].status for key in keys}
        if Status.HYPOTHETICAL in statuses:
            return Origin.HYPOTHETICAL
        return Origin.DRIVER if statuses == {Status.DRIVER} else Origin.MEASURED

    def cite(self, *keys: Key[Any]) -> Source:
        return Source(self.origin(*keys), self.quote(*keys))

    def cite_map(self, key: MapKey, detail: str = "") -> Source:
        """Cites a map. It counts as hypothetical if a what-if has changed any result of its probe."""
        findings = self.atlas.records[key.probe].findings.values()
        changed = any(finding.status is Status.HYPOTHETICAL for finding in findings)
        return Source(
            Origin.HYPOTHETICAL if changed else Origin.MEASURED, detail or f"the {key} map of {key.probe}"
        )

    def why_missing(self, key: Key[Any]) -> str:
        return f"{key} is {'inconclusive' if key in self.atlas.findings else 'not probed'}"

    def fallback(self, substitute: str, *keys: Key[Any]) -> Source:
        """Cites what is assumed in place of these findings, and names the first that is missing."""
        return assumed(f"{substitute} ({self.why_missing(next(key for key in keys if not self.knows(key)))})")

    def policy(self, key: Key[str], limits: list[str]) -> tuple[str, Source]:
        """Returns the simulator's letter for a replacement policy, and adds one that it lacks to `limits`."""
        if not self.knows(key):
            return "L", self.fallback("LRU", key)
        if letter := _POLICY_LETTERS.get(str(self.atlas.value(key)).lower()):
            return letter, self.cite(key)
        limits.append(f"{self.quote(key)}. There are only LRU and FIFO, and LRU stands in.")
        return "L", assumed("LRU")

    def _quoted(self, key: Key[Any]) -> str:
        finding = self.atlas.findings[key]
        value = round(finding.value, 1) if isinstance(finding.value, float) else finding.value
        if finding.unit == "mask" and isinstance(value, int):
            return f"{key} = 0x{value:X}"
        return f"{key} = {value} {finding.unit}".strip()


def floor_power_of_two(number: float) -> int:
    return 1 << max(int(number).bit_length() - 1, 0)


def fold_sets(sets: int, ways: int) -> tuple[int, int]:
    """Finds the nearest geometry with a power of two of sets, since any other silently loses capacity."""
    folded = floor_power_of_two(sets)
    return folded, round(sets * ways / folded)

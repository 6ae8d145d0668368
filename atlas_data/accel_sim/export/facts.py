"""An atlas's findings as a config needs them: checked, and with a line's worth of citation."""

from dataclasses import dataclass, field

from gematlas.atlas_data.accel_sim.export.calibration import Calibration, shipped_calibration
from gematlas.atlas_data.accel_sim.export.options import Origin, Source, assumed
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.finding import Status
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
        return self.count("topology.sms") if self.knows("topology.sms") else self.card.sms

    def knows(self, *keys: str) -> bool:
        return self.atlas.knows(*keys)

    def number(self, key: str) -> float:
        value = self.atlas.value(key)
        if isinstance(value, bool) or not isinstance(value, int | float) or value <= 0:
            raise ExportError(f"{key} is {value!r} in this atlas, and a config needs a positive number.")
        return value

    def count(self, key: str) -> int:
        value = self.number(key)
        if value != int(value):
            raise ExportError(f"{key} is {value!r} in this atlas, and a config needs a whole number.")
        return int(value)

    def quote(self, *keys: str) -> str:
        """Those of these findings that are known, as `key = value`."""
        return ", ".join(self._quoted(key) for key in keys if self.knows(key))

    def cite(self, *keys: str) -> Source:
        reported = all(self.atlas.findings[key].status is Status.DRIVER for key in keys)
        return Source(Origin.DRIVER if reported else Origin.MEASURED, self.quote(*keys))

    def lacking(self, stand_in: str, *keys: str) -> Source:
        """Says why something had to be assumed in place of these findings."""
        key = next(key for key in keys if not self.knows(key))
        return assumed(
            f"{stand_in} ({key} is {'inconclusive' if key in self.atlas.findings else 'not probed'})"
        )

    def policy(self, key: str, limits: list[str]) -> tuple[str, Source]:
        """The simulator's letter for a replacement policy. One that it lacks is added to `limits`."""
        if not self.knows(key):
            return "L", self.lacking("LRU", key)
        if letter := _POLICY_LETTERS.get(str(self.atlas.value(key)).lower()):
            return letter, self.cite(key)
        limits.append(f"{self.quote(key)}. There are only LRU and FIFO, and LRU stands in.")
        return "L", assumed("LRU")

    def _quoted(self, key: str) -> str:
        finding = self.atlas.findings[key]
        value = round(finding.value, 1) if isinstance(finding.value, float) else finding.value
        if finding.unit == "mask" and isinstance(value, int):
            return f"{key} = 0x{value:X}"
        return f"{key} = {value} {finding.unit}".strip()


def floor_power_of_two(number: float) -> int:
    return 1 << max(int(number).bit_length() - 1, 0)


def fold_sets(sets: int, ways: int) -> tuple[int, int]:
    """The nearest geometry with a power of two of sets. Any other count runs, but silently loses capacity."""
    folded = floor_power_of_two(sets)
    return folded, round(sets * ways / folded)

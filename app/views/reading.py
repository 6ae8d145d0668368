"""What several views read from an atlas, and what they say when it is not there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.app.support.formatting import format_value
from gematlas.app.views.names import NothingToDrawError
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.model.schema import MapKey


def missing(atlas: Atlas, probe: str, what: str, prefix: str = "") -> NothingToDrawError:
    """Returns the error for an empty view. It cites the first inconclusive finding with this prefix."""
    if atlas.card.hypothetical:
        return NothingToDrawError(f"This hypothetical atlas has no {what}. Only a real card can be measured.")
    if probe not in atlas.records:
        return NothingToDrawError(f"This atlas has no {what} yet.", probe)
    if not atlas.is_current(probe):
        return NothingToDrawError(f"The {what} is out of date: a probe that it builds on ran again.", probe)
    findings = atlas.records[probe].findings
    reasons = [
        finding.reason for key, finding in findings.items() if finding.reason and key.startswith(prefix)
    ]
    return NothingToDrawError(f"The probe found no {what}" + (f": {reasons[0]}." if reasons else "."), probe)


def needed(atlas: Atlas, probe: str, name: str, what: str) -> NDArray[Any]:
    """Gives a user's view any probe's map by its name, or raises the error that says how to get it."""
    if not atlas.has_map(probe, name):
        raise missing(atlas, probe, what)
    return atlas.map(probe, name)


def required(atlas: Atlas, key: MapKey, what: str) -> NDArray[Any]:
    """Does the same as `needed` for a map that the schema declares."""
    return needed(atlas, key.probe, key, what)


def how_measured(atlas: Atlas) -> str:
    if atlas.card.hypothetical:
        return "derived for a hypothetical card"
    return "as timed on the twin" if atlas.card.simulated else "as measured"


def record_of(atlas: Atlas, key: str) -> Record | None:
    """Returns the run that a finding came from, or None for what the driver reported."""
    return next((record for record in reversed(list(atlas.records.values())) if key in record.findings), None)


def number(label: int) -> str:
    return str(label) if label >= 0 else "?"


def cache_title(cache: str) -> str:
    """Returns a cache's name for use in a sentence, such as "constant L1"."""
    return " ".join("constant" if part == "const" else part.upper() for part in cache.split("."))


def capitalised(text: str) -> str:
    """Makes the first letter a capital, and leaves acronyms as they are."""
    return text[:1].upper() + text[1:]


def listed(items: Sequence[str]) -> str:
    """Joins items as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def stated(atlas: Atlas, label: str, key: str) -> list[str]:
    """Returns the label and the value of a conclusive finding as one item, and no item for any other."""
    return [f"{label} {format_value(atlas.findings[key])}".strip()] if atlas.knows(key) else []


@dataclass(frozen=True)
class Sms:
    tpc: NDArray[Any]
    gpc: NDArray[Any]
    partition: NDArray[Any]

    @staticmethod
    def of(atlas: Atlas) -> "Sms":
        """Reads each SM's TPC, GPC and partition, with -1 for what the probe could not tell."""
        keys = (schema.SM_TPC, schema.SM_GPC, schema.SM_PARTITION)
        known = {key: atlas.map(key) for key in keys if atlas.has_map(key)}
        if not known:
            raise missing(atlas, schema.SM_GPC.probe, "map of the SMs")
        unknown = np.full(len(next(iter(known.values()))), -1)
        return Sms(*(known.get(key, unknown) for key in keys))

    @property
    def order(self) -> NDArray[np.intp]:
        return np.asarray(np.lexsort((self.tpc, self.gpc, self.partition)))

    def describe(self, sm: int) -> str:
        tpc, gpc, partition = (number(labels[sm]) for labels in (self.tpc, self.gpc, self.partition))
        return f"SM {sm} (TPC {tpc}, GPC {gpc}, partition {partition})"


@dataclass(frozen=True)
class Slices:
    fbp: NDArray[Any]
    partition: NDArray[Any]

    @staticmethod
    def of(atlas: Atlas) -> "Slices":
        return Slices(
            *(required(atlas, key, "slice map") for key in (schema.SLICE_FBP, schema.SLICE_PARTITION))
        )

    @property
    def fbp_partition(self) -> NDArray[np.int64]:
        partitions = np.zeros(int(self.fbp.max()) + 1, np.int64)
        partitions[self.fbp] = self.partition
        return partitions

    def describe(self, index: int) -> str:
        return f"slice {index} (FBP {self.fbp[index]}, partition {self.partition[index]})"

"""What several views read from an atlas, and what they say when it is not there."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.app.support.formatting import format_value
from gematlas.app.views.names import NothingToDrawError
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model.record import Record


def missing(atlas: Atlas, probe: str, what: str, prefix: str = "") -> NothingToDrawError:
    """The reason given is that of the probe's first inconclusive finding with this prefix."""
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
    if not atlas.has_map(probe, name):
        raise missing(atlas, probe, what)
    return atlas.map(probe, name)


def record_of(atlas: Atlas, key: str) -> Record | None:
    """The run that a finding came from; None for what the driver reported."""
    return next((record for record in reversed(list(atlas.records.values())) if key in record.findings), None)


def number(label: int) -> str:
    return str(label) if label >= 0 else "?"


def cache_title(cache: str) -> str:
    """`const.l1` reads `constant L1`."""
    return " ".join("constant" if part == "const" else part.upper() for part in cache.split("."))


def stated(atlas: Atlas, label: str, key: str) -> list[str]:
    """`label value` for a conclusive finding, and nothing for any other."""
    return [f"{label} {format_value(atlas.findings[key])}".strip()] if atlas.knows(key) else []


@dataclass(frozen=True)
class Sms:
    tpc: NDArray[Any]
    gpc: NDArray[Any]
    partition: NDArray[Any]

    @staticmethod
    def of(atlas: Atlas) -> "Sms":
        """What the probe could not tell is -1."""
        names = ("sm_tpc", "sm_gpc", "sm_partition")
        known = {name: atlas.map("topology", name) for name in names if atlas.has_map("topology", name)}
        if not known:
            raise missing(atlas, "topology", "map of the SMs")
        unknown = np.full(len(next(iter(known.values()))), -1)
        return Sms(*(known.get(name, unknown) for name in names))

    @property
    def order(self) -> NDArray[np.intp]:
        return np.lexsort((self.tpc, self.gpc, self.partition))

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
            *(needed(atlas, "slices", name, "slice map") for name in ("slice_fbp", "slice_partition"))
        )

    @property
    def fbp_partition(self) -> NDArray[np.int64]:
        partitions = np.zeros(int(self.fbp.max()) + 1, np.int64)
        partitions[self.fbp] = self.partition
        return partitions

    def describe(self, index: int) -> str:
        return f"slice {index} (FBP {self.fbp[index]}, partition {self.partition[index]})"

"""Converts between an atlas and an HDF5 file. docs/reference/file-format.md describes the layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.bounds import check_atlas
from gematlas.atlas_data.model.record import Record

FORMAT = "gematlas"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Unfinished:
    """A run of probes that has not reached its end."""

    request: str
    """The probes, parameters and seed that were asked for. Only the same request resumes the run."""
    finished: Sequence[str]
    remaining: Sequence[str]
    waiting: Mapping[str, Record] = field(default_factory=dict)
    """Finished records that would outdate others in the atlas, until those have run again too."""


@dataclass(frozen=True)
class Contents:
    atlas: Atlas
    unfinished: Unfinished | None = None

    @property
    def latest(self) -> Atlas:
        """The atlas as it will be when the waiting records have been added."""
        waiting = self.unfinished.waiting.values() if self.unfinished else ()
        return reduce(Atlas.with_record, waiting, self.atlas)

    def check_bounds(self) -> None:
        check_atlas(self.atlas)
        if self.unfinished and self.unfinished.waiting:
            check_atlas(self.latest)

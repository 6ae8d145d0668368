"""An atlas as the bytes of an HDF5 file, and back. docs/file-format.md describes the layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.record import Record

FORMAT = "gematlas"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Unfinished:
    """A run of probes that has not reached its end."""

    request: str
    """What was asked. Only the same request resumes the run."""
    finished: Sequence[str]
    remaining: Sequence[str]
    waiting: Mapping[str, Record] = field(default_factory=dict)
    """Finished records that would outdate others in the atlas, until those have run again too."""


@dataclass(frozen=True)
class Contents:
    atlas: Atlas
    unfinished: Unfinished | None = None

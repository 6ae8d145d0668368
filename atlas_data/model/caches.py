"""Any of an atlas's five caches, with its geometry, policy and latency."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.policies import Policy, policy_named
from gematlas.atlas_data.model.schema import CacheKeys

if TYPE_CHECKING:
    from gematlas.atlas_data.model.atlas import Atlas


@dataclass(frozen=True, eq=False, repr=False)
class Cache:
    """One cache as an atlas knows it. A property is None if its finding is absent or inconclusive."""

    atlas: "Atlas"
    keys: CacheKeys

    def __repr__(self) -> str:
        return f"<{self.label} of {self.atlas.card.title}>"

    @property
    def label(self) -> str:
        return self.keys.label

    @property
    def bytes(self) -> int | None:
        """The data capacity of one such cache. For L1 it is that of a kernel without shared memory."""
        return self.atlas.value_or(self.keys.bytes, None)

    @property
    def line_bytes(self) -> int | None:
        return self.atlas.value_or(self.keys.line_bytes, None)

    @property
    def sector_bytes(self) -> int | None:
        """The sector size, which is the line size if the cache is not sectored."""
        return self.atlas.value_or(self.keys.sector_bytes or self.keys.line_bytes, None)

    @property
    def slices(self) -> int | None:
        return self.atlas.value_or(self.keys.slices, None) if self.keys.slices else 1

    @property
    def sets(self) -> int | None:
        """The number of sets in one slice."""
        return self.atlas.value_or(self.keys.sets, None)

    @property
    def ways(self) -> int | None:
        return self.atlas.value_or(self.keys.ways, None)

    @property
    def policy(self) -> str | None:
        return self.atlas.value_or(self.keys.policy, None)

    @property
    def latency(self) -> float | None:
        """The hit latency in cycles. For L2 it is that of a near hit."""
        return self.atlas.value_or(self.keys.latency, None)

    def policy_model(self) -> Policy:
        """Returns the replacement policy as a model, or raises AtlasError if the atlas does not know it."""
        return policy_named(self.atlas.value(self.keys.policy), self.atlas.value(self.keys.ways))

    def replay(self, lines: Iterable[int]) -> NDArray[np.bool_]:
        """Returns whether each load hits, for numbered lines of one set that starts empty."""
        return self.policy_model().replay(lines)

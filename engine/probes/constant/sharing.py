"""Names the part of a card that shares a cache, from which SMs hit on a line that another has read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.engine.measure.errors import InconclusiveError


def first_readers(sms: int) -> NDArray[np.int64]:
    """Returns the SMs that load a line first, before each of the others times it."""
    return np.unique([0, sms // 2, sms - 1])


def sm_scope(first: NDArray[Any], finds: NDArray[np.bool_], known: Atlas) -> str:
    """Returns the part that shares the cache. `finds` says, as first reader × SM, who hit."""
    sms = np.arange(finds.shape[1])
    parts = {"SM": sms}
    for name, key in (("TPC", schema.SM_TPC), ("GPC", schema.SM_GPC)):
        if known.has_map(key):
            parts[name] = known.map(key)
    for name, part in {**parts, "card": 0 * sms}.items():
        if np.array_equal(finds, part[first, None] == part):
            return name
    raise InconclusiveError(
        f"SM {first[0]} shares it with SMs {sms[finds[0]].tolist()}, and the groups are not those of "
        "any known part of the card"
    )


def caches_per_sm(finds: NDArray[np.bool_]) -> int:
    """Counts an SM's caches from hits as warp × warp. Warps go to the sub-partitions in turn."""
    warps = np.arange(len(finds))
    count = len(np.unique(finds, axis=0))
    if not np.array_equal(finds, warps[:, None] % count == warps % count):
        raise InconclusiveError("the warps that find each other's lines do not form regular groups")
    return count

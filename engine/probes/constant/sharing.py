"""Names the part of a card that shares a cache, from who finds a line that another has read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.engine.measure.errors import InconclusiveError


def first_readers(sms: int) -> NDArray[np.int64]:
    """The SMs that read a line for all others to look for."""
    return np.unique([0, sms // 2, sms - 1])


def sm_scope(first: NDArray[Any], finds: NDArray[np.bool_], known: Atlas) -> str:
    """`finds` is first reader × SM."""
    sms = np.arange(finds.shape[1])
    parts = {"SM": sms}
    for name in ("TPC", "GPC"):
        if known.has_map("topology", f"sm_{name.lower()}"):
            parts[name] = known.map("topology", f"sm_{name.lower()}")
    for name, part in {**parts, "card": 0 * sms}.items():
        if np.array_equal(finds, part[first, None] == part):
            return name
    raise InconclusiveError(
        f"SM {first[0]} shares it with SMs {sms[finds[0]].tolist()}, and the groups are not those of "
        "any known part of the card"
    )


def caches_per_sm(finds: NDArray[np.bool_]) -> int:
    """`finds` is warp × warp of one SM, whose warps go to its sub-partitions in turn."""
    warps = np.arange(len(finds))
    count = len(np.unique(finds, axis=0))
    if not np.array_equal(finds, warps[:, None] % count == warps % count):
        raise InconclusiveError("the warps that find each other's lines do not form regular groups")
    return count

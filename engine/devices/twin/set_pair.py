"""The twin of one L2 set and of the far set where its copies land: all that a sequence can touch."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache_rules import Rules
from gematlas.atlas_data.policies import Policy
from gematlas.atlas_data.sequences import Table, is_far
from gematlas.engine.devices.twin.caches import Caches, CacheShape


def predict(policy: Policy, rules: Rules, table: Table, set_aside: float | None = None) -> NDArray[np.uint8]:
    """Sequence × access: where it is `Served`, each sequence from empty sets."""
    lines, ops, _, mirrored = table.astype(np.int64)
    home = 2 * np.arange(len(lines))[:, None] + mirrored
    addresses = (home * (lines.max() + 1) + lines) * rules.l2_line_bytes
    shapes = CacheShape(1, policy.ways, policy), CacheShape(2 * len(lines), policy.ways, policy)
    caches = Caches(1, *shapes, l1_slices=1, rules=rules)
    caches.set_aside(set_aside)
    copies = np.where(is_far(table), home ^ 1, -1)
    return caches.access(ops.ravel(), 0, addresses.ravel(), 0, home.ravel(), copies.ravel()).reshape(
        ops.shape
    )

"""Models one L2 set and the far set that holds its copies, which is all that a sequence can touch."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Rules
from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.cache.sequences import Table, is_far
from gematlas.engine.devices.twin.caches import Caches, CacheShape


def predict(policy: Policy, rules: Rules, table: Table, set_aside: float | None = None) -> NDArray[np.uint8]:
    """Returns, as sequence × access, where each is `Served`. Every sequence starts from empty sets."""
    caches, accesses = _set_up(policy, rules, table)
    caches.set_aside(set_aside)
    return caches.access(*accesses).reshape(table[0].shape)


def trace(policy: Policy, rules: Rules, table: Table) -> tuple[list[int], NDArray[np.int64]]:
    """Returns where each access of one sequence is `Served`, and the tags after it, as access × set × way.

    A tag is the line's number, plus the count of lines for one that is at home in the far set.
    """
    caches, accesses = _set_up(policy, rules, table)
    caches.compiled = False
    steps = [(int(caches.access(*access)[0]), caches.l2_tags()) for access in accesses.T]
    return [served for served, _ in steps], np.array([tags for _, tags in steps])


def _set_up(policy: Policy, rules: Rules, table: Table) -> tuple[Caches, NDArray[np.int64]]:
    """Returns empty sets, and the arguments of `Caches.access`."""
    lines, ops, _, mirrored = table.astype(np.int64)
    home = 2 * np.arange(len(lines))[:, None] + mirrored
    addresses = (home * (lines.max() + 1) + lines) * rules.l2_line_bytes
    shapes = CacheShape(1, policy.ways, policy), CacheShape(2 * len(lines), policy.ways, policy)
    accesses = np.stack([ops, 0 * ops, addresses, 0 * ops, home, home ^ 1, is_far(table)]).reshape(7, -1)
    return Caches(1, *shapes, l1_slices=1, rules=rules), accesses

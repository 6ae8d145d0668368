"""The replacement policy of an edited cache."""

import re

from gematlas.atlas_data.analysis.what_if.draft import BY_EDIT, Draft, EditError
from gematlas.atlas_data.cache.policies import PolicyError, library, policy_named
from gematlas.atlas_data.model.schema import CacheKeys


def apply(draft: Draft, keys: CacheKeys) -> None:
    """Sets the policy, and removes the scores of the search that found the original one."""
    if not (keys.policy in draft.edits or draft.differs(keys.ways)):
        return
    search, ways = keys.search, draft.wanted(keys.ways)
    draft.remove(search.whole_sequences, search.alike, search.candidates, search.agreement)
    if keys.policy in draft.edits:
        name, method = draft.wanted(keys.policy), BY_EDIT
    elif draft.original.knows(keys.policy):
        name = _for_ways(draft.wanted(keys.policy), draft.original.value(keys.ways), ways)
        method = f"The original cache's policy, {draft.wanted(keys.policy)}, applied to {ways} ways."
    else:
        draft.remove(keys.policy)
        return
    try:
        draft.set(keys.policy, policy_named(name, ways).name, method)
    except PolicyError as error:
        raise EditError(f"{keys.policy}: {error}") from error


def _for_ways(name: str, old_ways: int, ways: int) -> str:
    """Segmented LRU keeps its protected share of the ways. No other policy depends on their number."""
    if not (segmented := re.fullmatch(r"slru-(\d+)(.*)", name)):
        return name
    protected = max(int(segmented[1]) * ways // old_ways, 1)
    names = {policy.name for policy in library(ways)}
    return next(n for n in (f"slru-{protected}{segmented[2]}", f"slru-{protected}", "lru") if n in names)

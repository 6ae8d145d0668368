"""Tree pseudo-LRU: each node of a binary tree over the ways points to the half that was not used last."""

from gematlas.atlas_data.cache.replacement.state import ALL_WAYS, Parameters, SetState


def on_access(policy: Parameters, state: SetState, way: int) -> None:
    """Points every node above the way away from it, after a hit or a fill."""
    low, high = 0, policy.ways
    while high - low > 1:
        split = (low + high) // 2
        state[split].evict_right = way < split
        if way < split:
            high = split
        else:
            low = split


def find_victim(policy: Parameters, state: SetState, eligible: int) -> int:
    """Follows the nodes down, except into a half that has no eligible way."""
    low, high = 0, policy.ways
    while high - low > 1:
        split = (low + high) // 2
        left_eligible = eligible == ALL_WAYS or (eligible & (1 << split) - 1) >> low != 0
        right_eligible = eligible == ALL_WAYS or (eligible & (1 << high) - 1) >> split != 0
        if right_eligible and (state[split].evict_right or not left_eligible):
            low = split
        else:
            high = split
    return int(low)

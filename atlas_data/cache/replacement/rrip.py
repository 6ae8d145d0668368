"""Re-reference interval prediction (RRIP). With a one-bit RRPV it is not-recently-used (NRU)."""

from gematlas.atlas_data.cache.replacement.state import Parameters, SetState, contains


def on_hit(policy: Parameters, state: SetState, way: int) -> None:
    state[way].rrpv = max(int(state[way].rrpv) - policy.hit_decrement, 0)


def on_fill(policy: Parameters, state: SetState, way: int) -> None:
    state[way].rrpv = policy.insert_rrpv


def find_victim(policy: Parameters, state: SetState, eligible: int) -> int:
    """Returns the first eligible way with the largest RRPV."""
    victim = -1
    for way in range(policy.ways):
        if contains(eligible, way) and (victim < 0 or state[way].rrpv > state[victim].rrpv):
            victim = way
    return victim


def on_evict(policy: Parameters, state: SetState, victim: int) -> None:
    """Increments every RRPV until the victim's reaches the maximum."""
    increment = policy.max_rrpv - state[victim].rrpv
    for way in range(policy.ways):
        state[way].rrpv = min(state[way].rrpv + increment, policy.max_rrpv)

"""Bit pseudo-LRU: an access sets its way's bit, and setting the last bit clears the others."""

from gematlas.atlas_data.cache.replacement.state import Parameters, SetState, contains


def on_access(policy: Parameters, state: SetState, way: int) -> None:
    """Marks the way, after a hit or a fill."""
    state[way].recently_used = True
    for other in range(policy.ways):
        if not state[other].recently_used:
            return
    for other in range(policy.ways):
        state[other].recently_used = other == way


def find_victim(policy: Parameters, state: SetState, eligible: int) -> int:
    """Returns the first eligible way whose bit is clear or, if there is none, the first eligible way."""
    victim = -1
    for way in range(policy.ways):
        if contains(eligible, way):
            if not state[way].recently_used:
                return way
            if victim < 0:
                victim = way
    return victim

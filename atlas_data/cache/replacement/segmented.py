"""Segmented LRU: a new line is on probation, and a hit moves it to the protected segment."""

from gematlas.atlas_data.cache.replacement.stack import move_to_rank, oldest
from gematlas.atlas_data.cache.replacement.state import Parameters, SetState, contains


def on_hit(policy: Parameters, state: SetState, way: int) -> None:
    protected = 0
    for other in range(policy.ways):
        protected += state[other].protected
    if protected >= policy.protected_ways and (policy.always_demote or not state[way].protected):
        demoted = oldest(state)
        while not state[demoted].protected:
            demoted = int(state[demoted].newer)
        on_fill(state, demoted)
    state[way].protected = True
    move_to_rank(state, way, 0)


def on_fill(state: SetState, way: int) -> None:
    state[way].protected = False
    move_to_rank(state, way, 0)


def find_victim(policy: Parameters, state: SetState, eligible: int) -> int:
    """Returns the oldest eligible line on probation or, if there is none, the oldest protected one."""
    way, victim = oldest(state), -1
    while way != policy.ways:
        if contains(eligible, way):
            if not state[way].protected:
                return way
            if victim < 0:
                victim = way
        way = int(state[way].newer)
    return victim

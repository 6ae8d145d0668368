"""Random replacement, with or without sparing the most recently used line."""

from gematlas.atlas_data.cache.replacement.stack import move_to_rank
from gematlas.atlas_data.cache.replacement.state import Parameters, SetState, contains


def on_access(state: SetState, way: int) -> None:
    """Keeps the recency stack, after a hit or a fill, so that the newest line is known."""
    move_to_rank(state, way, 0)


def find_victim(policy: Parameters, state: SetState, eligible: int, random: int) -> int:
    """Returns the first eligible way from a random start. A spared line is taken only as a last resort."""
    way, victim, victim_distance = int(policy.ways), -1, policy.ways + 1
    for rank in range(policy.ways):
        way = int(state[way].older)
        if not policy.spare_newest:
            distance = (way + random) % policy.ways
        else:
            distance = (rank + random) % (policy.ways - 1) if rank else policy.ways
        if contains(eligible, way) and distance < victim_distance:
            victim, victim_distance = way, distance
    return victim

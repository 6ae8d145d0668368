"""The choices that a caller of the traffic model has."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from gematlas.atlas_data.util.errors import GemAtlasError

Progress = Callable[[float], object]
"""It is called in the caller's thread with the fraction done. To cancel, raise an exception from it."""


def part_of(progress: Progress | None, index: int, parts: int) -> Progress | None:
    """Returns the progress of one among several equal parts of a job."""
    return (lambda fraction: progress((index + fraction) / parts)) if progress else None


class TrafficError(GemAtlasError):
    """The model cannot run these accesses on this atlas."""


class Order(StrEnum):
    """The order in which the requests of different blocks are replayed."""

    MODELLED = "modelled"
    """Resident blocks advance together, and a block starts when another ends."""
    TRACED = "traced"
    """As they were recorded. Recording slows a kernel and disturbs its order."""


class Control(StrEnum):
    """Simpler models of L2, which show what the atlas adds."""

    RANDOM_HASH = "random-hash"
    """Lines go to random slices and sets. Partitions and copies stay."""
    PLAIN_CACHE = "plain-cache"
    """One LRU cache of L2's size and ways, with a random hash and no partitions."""


@dataclass(frozen=True, kw_only=True)
class Options:
    order: Order = Order.MODELLED
    control: Control | None = None
    threads: int | None = None
    """By default, one for each processor, up to eight. The result does not depend on it."""


DEFAULTS = Options()

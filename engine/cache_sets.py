"""How to get at one set of each cache on a live device. `replay` and `verify` serve every cache listed."""

from collections.abc import Callable

from gematlas.engine.harness import Bench
from gematlas.engine.policy_search import CacheSet

SET_FINDERS: dict[str, Callable[[Bench], CacheSet]] = {}
"""By the prefix of the cache's findings."""

"""How to get at one set of each cache on a live device. `replay` and `verify` serve every cache listed."""

from collections.abc import Callable
from functools import partial

from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.policy_search import CacheSet
from gematlas.engine.probes.constant.constant_sets import sm_cache_set
from gematlas.engine.probes.constant.gcc_sets import gcc_set
from gematlas.engine.probes.l1.experiments import l1_set
from gematlas.engine.probes.l2.policy.l2_sequences import l2_set

SET_FINDERS: dict[str, Callable[[ProbeContext], CacheSet]] = {
    "l2": l2_set,
    "l1": l1_set,
    "const.l0": partial(sm_cache_set, cache="const.l0"),
    "const.l1": partial(sm_cache_set, cache="const.l1"),
    "const.gcc": gcc_set,
}
"""By the prefix of the cache's findings."""

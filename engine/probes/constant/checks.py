"""Tests the geometry of the constant and instruction caches on fresh accesses."""

import numpy as np

from gematlas.engine.devices.constant_walk import CODE_BLOCK, CODE_BYTES
from gematlas.engine.measure.check import Check, Subject, Verdict, predicted
from gematlas.engine.probes.constant import gcc_sets
from gematlas.engine.probes.constant.code_walks import loop_cycles
from gematlas.engine.probes.constant.constant_geometry import overflows, predict_overflows
from gematlas.engine.probes.constant.constant_sets import SmCache

_CONFLICTS = 1000
_GROUPS = 100
_LAPS = 5
_SAME_LEVEL = 1.1
"""How much slower a loop may be and still count as fitting. One a quarter larger must be slower than that."""


def index_check(cache: str) -> Check:
    def run(subject: Subject) -> Verdict:
        found = SmCache.from_atlas(subject.context, cache)
        groups = found.conflict_tests(subject.context.rng, _CONFLICTS)
        seen = overflows(found.reader.laps(list(groups)), found.threshold)
        right = seen == predict_overflows(groups, found.masks, found.ways)
        return predicted(right.sum(), len(right), 1.0, "conflict tests")

    return Check(
        f"{cache}.index", tuple(f"{cache}.{key}" for key in ("line_bytes", "ways", "index_masks")), run
    )


def _gcc_ways(subject: Subject) -> Verdict:
    """Where code lies against the bank can differ from one run to the next, so it is found afresh."""
    context = subject.context
    target, threshold = gcc_sets.locate(context)
    ways = context.atlas.value("const.gcc.ways")
    groups = target.random_groups(context.rng, ways, _GROUPS)
    seen = overflows(target.laps(groups), threshold)
    right = seen == [len(group) > ways for group in groups]
    return predicted(right.sum(), len(right), 1.0, "groups of constants and instructions")


def _code_sizes(subject: Subject) -> Verdict:
    sizes = np.array([subject.context.atlas.value(key) for key in _CODE_KEYS])
    footprints = np.clip(np.outer(sizes, [0.75, 1, 1.25]).astype(np.int64), CODE_BLOCK, CODE_BYTES)
    cycles = loop_cycles(subject.context.device.constant_caches, footprints.ravel(), _LAPS)
    inside, full, beyond = np.median(cycles, axis=1).reshape(footprints.shape).T
    right = np.concatenate([full < _SAME_LEVEL * inside, beyond > _SAME_LEVEL * inside])
    return predicted(right.sum(), len(right), 1.0, "loops that just fit or overflow")


_CODE_KEYS = ("icache.l1.bytes", "icache.gcc.bytes")
GCC_WAYS_CHECK = Check("const.gcc.ways", gcc_sets.GCC_KEYS, _gcc_ways)
CODE_SIZES_CHECK = Check("icache.sizes", _CODE_KEYS, _code_sizes)

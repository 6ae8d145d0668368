"""Tests the geometry of the constant and instruction caches on fresh accesses."""

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.engine.devices.constant_walk import CODE_BLOCK, CODE_BYTES
from gematlas.engine.measure.check import Check, Subject, Verdict, predicted
from gematlas.engine.probes.constant import gcc_sets
from gematlas.engine.probes.constant.code_walks import loop_cycles
from gematlas.engine.probes.constant.geometry import overflows, predict_overflows
from gematlas.engine.probes.constant.sm_sets import SmCache

_CONFLICTS = 1000
_GROUPS = 100
_PASSES = 5
_MAX_SLOWDOWN = 1.1
"""A loop that fits may be slower by this factor. One that is a quarter larger must be slower than that."""


def index_check(keys: schema.SmConstantKeys) -> Check:
    def run(subject: Subject) -> Verdict:
        found = SmCache.from_atlas(subject.context, keys)
        groups = found.conflict_tests(subject.context.rng, _CONFLICTS)
        seen = overflows(found.reader.passes(list(groups)), found.threshold)
        right = seen == predict_overflows(groups, found.masks, found.ways)
        return predicted(right.sum(), len(right), 1.0, "conflict tests")

    return Check(f"{keys.name}.index", (keys.line_bytes, keys.ways, keys.index_masks), run)


def _gcc_ways(subject: Subject) -> Verdict:
    """The position of the code relative to the bank differs between runs, so it is found again first."""
    context = subject.context
    target, threshold = gcc_sets.locate(context)
    ways = context.atlas.value(schema.GCC.ways)
    groups = target.random_groups(context.rng, ways, _GROUPS)
    seen = overflows(target.passes(groups), threshold)
    right = seen == [len(group) > ways for group in groups]
    return predicted(right.sum(), len(right), 1.0, "groups of constants and instructions")


def _code_sizes(subject: Subject) -> Verdict:
    sizes = np.array([subject.context.atlas.value(key) for key in _CODE_KEYS])
    footprints = np.clip(np.outer(sizes, [0.75, 1, 1.25]).astype(np.int64), CODE_BLOCK, CODE_BYTES)
    cycles = loop_cycles(subject.context.device.constant_caches, footprints.ravel(), _PASSES)
    inside, full, beyond = np.median(cycles, axis=1).reshape(footprints.shape).T
    right = np.concatenate([full < _MAX_SLOWDOWN * inside, beyond > _MAX_SLOWDOWN * inside])
    return predicted(right.sum(), len(right), 1.0, "loops that just fit or overflow")


_CODE_KEYS = (schema.ICACHE_L1_BYTES, schema.ICACHE_GCC_BYTES)
GCC_WAYS_CHECK = Check(str(schema.GCC.ways), gcc_sets.GCC_KEYS, _gcc_ways)
CODE_SIZES_CHECK = Check(str(schema.ICACHE_SIZES), _CODE_KEYS, _code_sizes)

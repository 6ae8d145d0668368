"""Tests the index and the capacities of L1 on fresh accesses."""

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.measure.check import Check, Subject, Verdict, predicted
from gematlas.engine.probes.l1 import experiments

_CONFLICT_TESTS = 10_000


def _index(subject: Subject) -> Verdict:
    context = subject.context
    buffer, pages = experiments.scattered_pages(context)
    index, ways = context.atlas.l1.index, context.atlas.value(schema.L1_WAYS)
    addresses, cycles = experiments.conflict_tests(context, buffer, pages, index, ways, _CONFLICT_TESTS)
    right = experiments.predicted_conflicts(index, addresses) == (
        cycles > experiments.threshold(context.atlas)
    )
    return predicted(right.sum(), len(right), experiments.MIN_AGREEMENT, "conflict tests")


def _capacity(subject: Subject) -> Verdict:
    atlas = subject.context.atlas
    stated = np.array(atlas.value(schema.L1_DATA_BYTES)) // LINE
    basis = experiments.slices_first_basis(atlas.l1.index)
    cases = zip(atlas.value(schema.L1_CARVE_OUTS), stated.tolist(), strict=True)
    held = [
        experiments.exact_capacity(subject.context, basis, carve_out, lines)[0] for carve_out, lines in cases
    ]
    return predicted((stated == held).sum(), len(held), 1.0, "capacities, to the line,")


INDEX_CHECK = Check("l1.index", (schema.L1_LATENCY, schema.L1_INDEX_BITS), _index)
CAPACITY_CHECK = Check(
    "l1.capacity", (schema.L1_LATENCY, schema.L1_INDEX_BITS, schema.L1_DATA_BYTES), _capacity
)

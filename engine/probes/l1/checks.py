"""Fresh tests of what an atlas says about L1."""

import numpy as np

from gematlas.atlas_data.util.units import LINE
from gematlas.engine.measure.check import Check, Subject, Verdict, predicted
from gematlas.engine.probes.l1 import experiments as trials

_CONFLICT_TESTS = 10_000


def _index(subject: Subject) -> Verdict:
    context = subject.context
    buffer, pages = trials.scattered_pages(context)
    index, ways = context.atlas.l1.index, context.atlas.value("l1.ways")
    addresses, cycles = trials.conflict_tests(context, buffer, pages, index, ways, _CONFLICT_TESTS)
    right = trials.predicted_conflicts(index, addresses) == (cycles > trials.threshold(context.atlas))
    return predicted(right.sum(), len(right), 0.999, "conflict tests")


def _capacity(subject: Subject) -> Verdict:
    atlas = subject.context.atlas
    stated = np.array(atlas.value("l1.data_bytes")) // LINE
    basis = trials.slices_first_basis(atlas.l1.index)
    cases = zip(atlas.value("l1.carve_outs"), stated.tolist(), strict=True)
    held = [trials.exact_capacity(subject.context, basis, carve_out, lines)[0] for carve_out, lines in cases]
    return predicted((stated == held).sum(), len(held), 1.0, "capacities, to the line,")


INDEX_CHECK = Check("l1.index", (*trials.THRESHOLD_NEEDS, "l1.index_bits"), _index)
CAPACITY_CHECK = Check("l1.capacity", (*trials.THRESHOLD_NEEDS, "l1.index_bits", "l1.data_bytes"), _capacity)

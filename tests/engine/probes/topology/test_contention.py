"""The contention test tells one slice from a slice and the one that holds its copies."""

import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.twin import Twin
from gematlas.engine.probes.topology.slice_groups import contention_threshold
from gematlas.engine.run.runner import run_probes
from tests.support.planted import planted


@pytest.mark.parametrize("name", ["h100", "h200"])
def test_the_threshold_is_far_from_every_time_of_a_real_card(name):
    atlas = load(name)
    evidence = {key: array.data for key, array in atlas.records["slices"].evidence.items()}
    threshold = contention_threshold(evidence["self_pairs"], evidence["random_pairs"])
    first, second = atlas.map("slices", "line_slice")[evidence["tests"]].T
    holds_copies = atlas.map("coherence", "copy_slice")[first] == second
    cycles = evidence["contention"]
    assert cycles[(first != second) & ~holds_copies].max() < cycles[holds_copies].min()
    assert cycles[holds_copies].max() < 0.91 * threshold
    assert cycles[first == second].min() > 1.1 * threshold


def test_slices_are_not_merged_with_those_that_hold_their_copies():
    class SlowerCopies(Twin):
        def contention(self, buffer, pairs):
            first, second = self._slices(buffer, np.ravel(pairs)).reshape(-1, 2).T
            slowdown = np.where(self.blueprint.l2.copy_slice[first] == second, 1.05, 1)
            return (slowdown * super().contention(buffer, pairs)).astype(np.int32)

    blueprint = planted()
    atlas = run_probes(SlowerCopies(blueprint), ["slices"])
    assert atlas.value("l2.slices") == len(blueprint.l2.slice_fbp)
    assert atlas.knows("l2.partition_mask", "l2.mirror_fbps")


def test_the_timings_are_kept_if_a_line_contends_with_no_slice():
    class StrayLine(Twin):
        def contention(self, buffer, pairs):
            cycles = super().contention(buffer, pairs)
            cycles[(pairs == 1000 * LINE).any(axis=1)] //= 2
            return cycles

    atlas = run_probes(StrayLine(planted()), ["slices"])
    assert "contend with no slice" in atlas.findings["l2.slices"].reason
    assert 1000 in atlas.records["slices"].evidence["anchors"].data

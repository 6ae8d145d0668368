import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.probes.topology.slice_order import canonical_order


@pytest.mark.parametrize("name", ["h100", "h200"])
def test_the_order_is_the_same_on_every_page_and_with_any_noise(name):
    atlas, rng = load(name), np.random.default_rng(0)
    partition, fbp = (atlas.map("slices", f"slice_{unit}") for unit in ("partition", "fbp"))
    distance = atlas.map("slices", "slice_latency").mean(axis=0)
    orders, by_distance = set(), set()
    for _ in range(3):
        key, phase = rng.choice(atlas.l2.hash.distinct_keys()), rng.integers(atlas.l2.hash.period)
        true_slice = rng.permutation(len(partition))
        labels = np.argsort(true_slice)[atlas.l2.hash.slices(np.arange(0, PAGE, LINE), key, phase)]
        labels[rng.choice(len(labels), 20)] = -1
        seen = (
            partition[true_slice],
            fbp[true_slice],
            distance[true_slice] + rng.normal(0, 0.02, len(partition)),
        )
        orders.add(tuple(true_slice[canonical_order(labels, *seen)]))
        by_distance.add(tuple(true_slice[np.lexsort(seen[::-1])]))
    assert len(orders) == 1 < len(by_distance)
    assert (np.diff(fbp[list(orders.pop())]) >= 0).all()

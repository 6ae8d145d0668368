import numpy as np
import pytest

from gematlas.engine.measure.elimination import minimal_eviction_sets

SETS = 20


def counting_oracle(ways, errors=0.0, batches=None):
    """Search i wants lines of set i, and line n is in set n mod SETS."""
    rng = np.random.default_rng(1)

    def oracle(trials):
        if batches is not None:
            batches.append(len(trials))
        truth = np.array([(trial.group % SETS == trial.search).sum() >= ways for trial in trials])
        return truth ^ (rng.random(len(trials)) < errors)

    return oracle


@pytest.mark.parametrize("ways", [1, 3, 16, 40])
def test_finds_as_many_congruent_lines_as_there_are_ways(ways):
    pools = [np.arange(3 * ways * SETS)] * 3
    found = minimal_eviction_sets(counting_oracle(ways), pools, np.random.default_rng(0))
    assert [(lines % SETS).tolist() for lines in found] == [[search] * ways for search in range(3)]


def test_searches_share_their_round_trips():
    alone, together = [], []
    minimal_eviction_sets(counting_oracle(8, batches=alone), [np.arange(480)], np.random.default_rng(0))
    minimal_eviction_sets(
        counting_oracle(8, batches=together), [np.arange(480)] * 10, np.random.default_rng(0)
    )
    assert len(together) < 2 * len(alone) < 60


def test_a_pool_that_does_not_evict_gives_none_and_leaves_other_searches_alone():
    pools = [np.arange(3 * SETS), np.arange(8 * SETS), np.arange(0)]
    short, enough, empty = minimal_eviction_sets(counting_oracle(4), pools, np.random.default_rng(0))
    assert short is None and empty is None
    assert len(enough) == 4


def test_a_target_that_is_always_evicted_has_no_eviction_set():
    assert minimal_eviction_sets(counting_oracle(0), [np.arange(100)], np.random.default_rng(0)) == [None]


def test_most_searches_recover_from_wrong_answers():
    found = minimal_eviction_sets(counting_oracle(8, 0.01), [np.arange(480)] * SETS, np.random.default_rng(0))
    right = [lines is not None and (lines % SETS).tolist() == [i] * 8 for i, lines in enumerate(found)]
    assert sum(right) >= 0.8 * SETS

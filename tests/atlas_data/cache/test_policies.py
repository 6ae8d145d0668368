import subprocess
import sys

import numpy as np
import pytest

from gematlas.atlas_data.cache.policies import PolicyError, library, policy_named
from gematlas.atlas_data.cache.sequences import parse


def follows(name, ways, text):
    accesses = parse(text)
    hits = policy_named(name, ways).replay([access.line for access in accesses])
    return all(access.expected in (None, hit) for access, hit in zip(accesses, hits, strict=True))


@pytest.mark.parametrize(
    ("name", "trace"),
    [
        ("lru", "A..D A+ E- A+ B-"),
        ("fifo", "A..D A+ E- B+ A-"),
        ("tree-plru", "A..D A+ E- B+ D+ C-"),
        ("tree-plru-blind", "A B A C A D B-"),
        ("mru-bits", "A..D A+ B+ E- A+ B+ C-"),
        ("nru", "A..D A+ E- B+ F- B+ C-"),
        ("lip", "A..D E F G A+ B+ C+ D-"),
        ("mru", "A..D B+ E- A+ B-"),
        ("slru-2", "A A B B C C X Y Z B+ C+ A-"),
        ("slru-2-demote", "C- C+ F- D- D+ D+ B- A- D+ E- C-"),
        ("rrip2-hp-2", "A A B..I A+ B-"),
        ("rrip2-fp-2", "A A B..H A-"),
    ],
)
def test_each_policy_follows_a_trace_worked_out_from_its_definition(name, trace):
    assert follows(name, 4, trace)


def test_the_textbook_segmented_policy_keeps_a_line_that_the_demoting_one_loses():
    assert follows("slru-2", 4, "C- C+ F- D- D+ D+ B- A- D+ E- C+")


@pytest.mark.parametrize("ways", [1, 2, 3, 6, 70])
def test_every_policy_keeps_a_set_consistent_at_any_way_count(ways):
    lines = np.random.default_rng(0).integers(0, ways + 2, 90)
    for policy in library(ways)[:12] + library(ways)[-6:]:
        hits, contents = policy.trace(lines)
        assert (contents == lines[:, None]).sum(axis=1).tolist() == [1] * len(lines)
        assert hits.tolist() == [False, *(contents[:-1] == lines[1:, None]).any(axis=1)]


def test_a_random_policy_refuses_to_predict():
    with pytest.raises(PolicyError, match="cannot be predicted"):
        policy_named("random", 4).replay([0, 1])


@pytest.mark.parametrize("line", [-1, 0.5, "A"])
def test_lines_are_whole_numbers(line):
    with pytest.raises(PolicyError, match="whole numbers"):
        policy_named("lru", 4).replay([0, line])


def test_an_unknown_name_lists_the_known():
    with pytest.raises(PolicyError, match=r"no policy slru-4 for 4 ways.*slru-3"):
        policy_named("slru-4", 4)


def test_replay_does_not_load_numba():
    script = (
        "import sys; from gematlas.atlas_data.cache import policies, sequences;"
        "from gematlas.atlas_data.model import policy_trials;"
        "policies.policy_named('lru', 2).replay([0]); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0

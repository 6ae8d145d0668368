import numpy as np
import pytest

from gematlas.engine.inference.errors import InconclusiveError
from gematlas.engine.workloads.stamps import cycles_finding, run_cycles
from tests.mock_card import EMPTY_GAP, stamps_around


def test_the_empty_gap_and_the_first_runs_are_taken_off():
    cycles, gap = run_cycles(stamps_around(np.arange(5000, 5020), 1980), 1980)
    assert (cycles.tolist(), gap) == (list(range(5004, 5020)), EMPTY_GAP)


def test_an_sm_that_took_no_stamp_is_passed_over():
    stamps = stamps_around([5000] * 20, 1980)
    stamps[:, 2, :5] = 0
    assert set(run_cycles(stamps, 1980)[0]) == {5000}


def test_runs_at_another_clock_are_dropped():
    slow = np.arange(24) % 8 == 0
    cycles, _ = run_cycles(stamps_around(np.where(slow, 4000, 5000), np.where(slow, 1600, 1980)), 1980)
    assert cycles.tolist() == [5000] * 18


def test_too_many_slow_runs_give_no_answer():
    with pytest.raises(InconclusiveError, match="1600 MHz, not at its 1980"):
        run_cycles(stamps_around([5000] * 24, np.resize([1600, 1980], 24)), 1980)


def test_a_stalled_run_moves_neither_the_cycles_nor_their_spread():
    finding = cycles_finding(np.array([4990, 5000, 5010] * 10 + [90_000], np.float32), EMPTY_GAP, "")
    assert (finding.value, finding.uncertainty) == (5000, 8.2)

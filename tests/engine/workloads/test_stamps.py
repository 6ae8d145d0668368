import numpy as np
import pytest

from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.workloads.stamps import gaps
from tests.support.mock_card import stamps_around


def test_the_first_runs_and_every_launch_are_taken_off():
    found = gaps(stamps_around(np.arange(5000, 5020), 1980, launch=1000), 1980)
    assert found.work(launches=2).tolist() == list(range(3004, 3020))


def test_an_sm_that_took_no_stamp_is_passed_over():
    stamps = stamps_around([5000] * 20, 1980, launch=1000)
    stamps[:, 2, :5] = 0
    assert set(gaps(stamps, 1980).full) == {6000}


def test_runs_at_another_clock_are_dropped():
    slow = np.arange(24) % 8 == 0
    stamps = stamps_around(np.where(slow, 4000, 5000), np.where(slow, 1600, 1980), launch=1000)
    assert gaps(stamps, 1980).full.tolist() == [6000] * 18


def test_too_many_slow_runs_give_no_answer():
    with pytest.raises(InconclusiveError, match="1600 MHz, not at its 1980"):
        gaps(stamps_around([5000] * 24, np.resize([1600, 1980], 24)), 1980)

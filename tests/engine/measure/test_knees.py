import numpy as np
import pytest

from gematlas.engine.measure.knees import halfway, plateaus


@pytest.mark.parametrize("edge", [540, 556, 580])
def test_a_noisy_last_point_of_a_level_does_not_move_the_halfway_knee(edge):
    curve = np.array([519, 517, 530, 524, edge, 668, 680, 696, 690, 678])
    assert halfway(curve, *plateaus(curve)) == 4


def test_a_dip_that_the_curve_comes_back_from_is_no_level():
    assert plateaus(np.repeat([126.0, 101, 123], [8, 4, 8])) == [slice(0, 20)]

from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.util.units import GIB, LINE
from gematlas.engine.devices.constant_walk import Path, alone, through
from gematlas.engine.devices.cuda.durations import check_program, check_stream, check_walk
from gematlas.engine.devices.device import Stream, UnsupportedError
from gematlas.engine.devices.program import Pace, Program
from tests.support.atlases import CARD


def sweep(pace, count):
    return Program().sweep(Op.LOAD, 0, pace, 0, count, LINE)


def walk(count):
    return alone(through(Path.CODE, np.zeros(count)))


@pytest.mark.parametrize(
    ("check", "short", "long"),
    [
        (check_program, sweep(Pace.SERIAL, 500_000), sweep(Pace.SERIAL, 2_000_000)),
        (check_program, sweep(Pace.BULK, 2_000_000), sweep(Pace.BULK, 200_000_000)),
        (check_walk, walk(100_000), walk(1_500_000)),
        (check_stream, Stream(Op.LOAD, np.arange(100), GIB, 20), Stream(Op.LOAD, np.arange(1), GIB, 20)),
    ],
)
def test_a_launch_that_could_outlast_a_watchdog_is_refused(check, short, long):
    check(CARD, short)
    with pytest.raises(UnsupportedError, match="none may take over 1 s"):
        check(CARD, long)


def test_a_slower_card_is_allowed_less():
    with pytest.raises(UnsupportedError, match=r"could take 1\.5 s"):
        check_program(replace(CARD, sm_clock_mhz=500), sweep(Pace.SERIAL, 500_000))

from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.util.units import GIB, LINE
from gematlas.engine.devices.batch import Batch
from gematlas.engine.devices.constant_walk import Path, accesses_by, one_warp
from gematlas.engine.devices.device import Stream, UnsupportedError
from gematlas.engine.devices.limits import check_batch, check_stream, check_walk
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.devices.twin import Twin
from tests.support.atlases import CARD
from tests.support.planted import planted


def sweep(pace, count):
    return Program().sweep(Op.LOAD, 0, pace, 0, count, LINE)


def check_program(card, program):
    check_batch(card, Batch([sweep(Pace.TIMED, 1), program]))


def walk(count):
    return one_warp(accesses_by(Path.CODE, np.zeros(count)))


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


def test_the_twin_refuses_what_a_card_refuses():
    twin = Twin(planted())
    buffer = twin.allocate(GIB)
    fitting = (twin.card.shared_bytes_per_block - 32) // 2
    assert len(twin.run(buffer, [sweep(Pace.TIMED_BULK, fitting)])[0]) == fitting
    with pytest.raises(UnsupportedError, match="of shared memory"):
        twin.run(buffer, [sweep(Pace.TIMED_BULK, fitting + 1)])
    with pytest.raises(UnsupportedError, match="of shared memory"):
        twin.run(buffer, [replace(sweep(Pace.TIMED, 4000), carve_out=8192)])
    with pytest.raises(UnsupportedError, match="over 1 s"):
        twin.run(buffer, [sweep(Pace.SERIAL, 2_000_000)])
    with pytest.raises(UnsupportedError, match="over 1 s"):
        twin.stream(buffer, [Stream(Op.LOAD, np.arange(1), GIB, 20)])

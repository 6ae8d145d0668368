"""What probes rely on, asked of the twin and, where there is one, of a card."""

import numpy as np
import pytest

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.operations import Op
from gematlas.engine.devices.device import DeviceError
from gematlas.engine.devices.opening import open_device
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.devices.twin import Twin
from gematlas.engine.measure.context import Bench
from tests.support.planted import planted


@pytest.fixture(scope="module", params=["twin", pytest.param("card", marks=pytest.mark.gpu)])
def bench(request):
    device = Twin(planted()) if request.param == "twin" else open_device("cuda:0")
    return Bench(device, Atlas(device.card))


def test_each_level_is_slower_than_the_last(bench):
    lines = bench.cold_offset + 128 * np.arange(16)
    bench.flush_l2()
    program = Program(lines).over(Op.LOAD, 0, Pace.TIMED).over(Op.LOAD_L1, 0, Pace.TIMED)
    dram, l2, l1 = np.median(
        bench.device.run(bench.buffer, [program.over(Op.LOAD_L1, 0, Pace.TIMED)])[0].reshape(3, -1), axis=1
    )
    assert dram > 1.3 * l2 > 3 * l1 > 3 * np.median(bench.overhead().data) > 0


def test_a_program_starts_with_an_empty_l1_and_sms_take_turns(bench):
    line = np.array([0])
    program = Program(line).over(Op.LOAD_L1, 0, Pace.TIMED).over(Op.LOAD_L1, 1, Pace.TIMED)
    program.over(Op.LOAD_L1, 0, Pace.TIMED)
    for first, other, again in bench.device.run(bench.buffer, [program] * 2):
        assert min(first, other) > 2 * again


def test_a_line_contends_with_itself(bench):
    lines = 128 * np.arange(64)
    itself = bench.device.contention(bench.buffer, np.stack([lines, lines], axis=1))
    others = bench.device.contention(bench.buffer, np.stack([lines, lines[::-1]], axis=1))
    assert np.median(itself) > 1.5 * np.median(others)


@pytest.mark.parametrize("offset", [-128, 1 << 40])
def test_a_stray_offset_is_refused_before_it_can_fault(bench, offset):
    with pytest.raises(DeviceError, match="leave"):
        bench.device.run(bench.buffer, [Program().then(Op.LOAD, 0, Pace.TIMED, offset)])
    with pytest.raises(DeviceError, match="leave"):
        bench.device.latency_map(bench.buffer, np.array([offset]), bench.sms, Op.LOAD, 4)

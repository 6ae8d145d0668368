"""What probes rely on, asked of the twin and, where there is one, of a card."""

import numpy as np
import pytest

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.operations import Op
from gematlas.engine.devices.cold_pairs import PairJob
from gematlas.engine.devices.device import DeviceError
from gematlas.engine.devices.opening import open_device
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.devices.twin import Twin
from gematlas.engine.measure.context import ProbeContext
from tests.support.planted import planted
from tests.support.planted_dram import planted_dram


@pytest.fixture(scope="module", params=["twin", pytest.param("card", marks=pytest.mark.gpu)])
def context(request):
    device = Twin(planted(dram=planted_dram())) if request.param == "twin" else open_device("cuda:0")
    return ProbeContext(device, Atlas(device.card))


def test_each_level_is_slower_than_the_last(context):
    lines = context.cold_offset + 128 * np.arange(16)
    context.flush_l2()
    program = Program(lines).over(Op.LOAD, 0, Pace.TIMED).over(Op.LOAD_L1, 0, Pace.TIMED)
    dram, l2, l1 = np.median(
        context.device.run(context.buffer, [program.over(Op.LOAD_L1, 0, Pace.TIMED)])[0].reshape(3, -1),
        axis=1,
    )
    assert dram > 1.3 * l2 > 3 * l1 > 3 * np.median(context.overhead().data) > 0


def test_a_program_starts_with_an_empty_l1_and_sms_take_turns(context):
    line = np.array([0])
    program = Program(line).over(Op.LOAD_L1, 0, Pace.TIMED).over(Op.LOAD_L1, 1, Pace.TIMED)
    program.over(Op.LOAD_L1, 0, Pace.TIMED)
    for first, other, again in context.device.run(context.buffer, [program] * 2):
        assert min(first, other) > 2 * again


def test_a_line_contends_with_itself(context):
    lines = 128 * np.arange(64)
    itself = context.device.contention(context.buffer, np.stack([lines, lines], axis=1))
    others = context.device.contention(context.buffer, np.stack([lines, lines[::-1]], axis=1))
    assert np.median(itself) > 1.5 * np.median(others)


def test_cold_pairs_go_to_dram_every_time_and_wait_for_their_pauses(context):
    if not context.device.supports(Op.DISCARD):
        pytest.skip("this card has no discard instruction")
    line = np.zeros((400, 2), np.int64)
    jobs = [PairJob(1, line), PairJob(0, line + 4096, 100)]
    quick, paused = context.device.cold_pairs(context.buffer, jobs, 3)
    assert np.median(quick.latencies[:, -1]) > 1.3 * np.median(context.sample(Op.LOAD, 32, sm=1))
    assert paused.starts[-1, -1] > 1.5 * quick.starts[-1, -1] > 0
    assert 0.3 < paused.sm_clock_mhz / context.device.card.sm_clock_mhz < 1.2


@pytest.mark.parametrize("offset", [-128, 1 << 40])
def test_a_stray_offset_is_refused_before_it_can_fault(context, offset):
    with pytest.raises(DeviceError, match="leave"):
        context.device.run(context.buffer, [Program().then(Op.LOAD, 0, Pace.TIMED, offset)])
    with pytest.raises(DeviceError, match="leave"):
        context.device.latency_map(context.buffer, np.array([offset]), context.sms, Op.LOAD, 4)

"""A stopwatch without a card: it gives NumPy's outputs, and stamps that hold planted cycles."""

from dataclasses import replace

import numpy as np

from gematlas.atlas_data import load
from gematlas.engine.devices.cuda.sass import Instruction
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.workloads.pipelines import STEPS

GRAPH_LAUNCH, STREAM_LAUNCH = 1900, 4400
STEP_CYCLES = {"latency": 24, "interval": 2}


def planted_cycles(case, launch=STREAM_LAUNCH):
    return (launch - 300) * len(case.launches) + case.moved_bytes // 1000


def stamps_around(cycles, mhz, launch=GRAPH_LAUNCH, sms=8):
    """For runs of these cycles, at a clock for all or for each. Every SM counts from its own start."""
    steps = np.stack(np.broadcast_arrays(500_000, launch, launch + np.asarray(cycles)), axis=1)
    clock, nanoseconds = np.cumsum(steps), np.cumsum(1000 * steps / np.reshape(mhz, (-1, 1)))
    both = np.stack([clock, nanoseconds], axis=1).astype(np.int64).reshape(-1, 3, 1, 2)
    return both + np.arange(sms)[:, None] * [10**9, 0]


def loop_cycles(launch):
    """For 16 rounds of 16 and of 32 steps. The first sample loads the code."""
    warps = -(-launch.block[0] // 128)
    cycles = 700 + STEP_CYCLES[launch.kernel] * warps * np.tile([256, 512], (8, 1))
    cycles[0, 1] += 50_000
    return cycles


class MockStopwatch:
    def __init__(self):
        atlas = load("h100")
        self.device = Twin(blueprint_of(atlas))
        self.device.card = replace(atlas.card, identity="mock", name="Mock card")
        self.mhz = atlas.card.sm_clock_mhz
        self.graph_launch, self.stream_launch = GRAPH_LAUNCH, STREAM_LAUNCH
        self.spoils = None
        """An output that comes back wrong, or a step that the compiler shortens."""

    def prepare(self, source):
        assert "__global__" in source

    def disassemble(self, source):
        step = next(step for step in STEPS if step.source == source)
        kept = 16 if step.name == self.spoils else 48
        return dict.fromkeys(step.kernels, [Instruction(0, "", step.opcode, "")] * kept)

    def time(self, source, case, runs, in_graph):
        if case.launches[0].kernel in STEP_CYCLES:
            return None, {each.kernel: loop_cycles(each) for each in case.launches}
        outputs = {name: expected.values + (name == self.spoils) for name, expected in case.expected.items()}
        launch = self.graph_launch if in_graph else self.stream_launch
        cycles = planted_cycles(case, launch) + np.resize([-10, 0, 10], runs)
        return stamps_around(cycles, self.mhz, launch), outputs

"""Runs the latency and bandwidth probes as traces, and reads the results from the simulator's statistics.

Results have the keys and units of the findings that they should reproduce.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import KIB, LINE, PAGE
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.simulator import traces
from gematlas.engine.simulator.running import Simulation
from gematlas.engine.simulator.traces import Kernel

_CHASE_LOADS = 8
_TIMED_SMS = 12
"""Only a sample of the SMs is timed, because the simulator slows down with every busy SM."""
_WARPS = 8
_POOL_LINES = 1 << 18


def physical(atlas: Atlas, addresses: NDArray[np.int64]) -> NDArray[np.int64]:
    """Translates virtual addresses as the plug-in does."""
    return np.asarray(addresses % (atlas.card.memory_bytes // PAGE * PAGE))


@dataclass(frozen=True)
class Microbenchmarks:
    atlas: Atlas
    simulation: Simulation

    def latencies_in_sm(self) -> dict[str, float]:
        kernels = [(traces.SHARED_LOAD, {0: [traces.SHARED_BASE] * _CHASE_LOADS})]
        kernels += [(traces.LOAD, {0: [traces.GLOBAL_BASE] * count}) for count in (1, 1, 1 + _CHASE_LOADS)]
        shared, _, once, again = self._waits(kernels) / _CHASE_LOADS
        return {schema.SHARED_LATENCY: shared, schema.L1_LATENCY: again - once}

    def mean_latencies(self) -> dict[str, float]:
        """Measures the mean L2 and DRAM latencies of loads that miss L1, over random lines."""
        pool = iter(self._pool().tolist())
        lines = {sm: list(islice(pool, _CHASE_LOADS)) for sm in self._sample()}
        dram, l2 = self._waits([(traces.LOAD, lines)] * 2) / _CHASE_LOADS
        return {"l2.latency": l2, "dram.latency": dram}

    def latencies_by_partition(self, opcode: str = traces.LOAD_PAST_L1) -> dict[str, float]:
        """Measures near and far latencies as the probe does. It needs the parts slice_hash and partitions."""
        twin, pool, sms = blueprint_of(self.atlas), self._pool(), self._sample()
        partition = twin.sm_partition
        home = twin.l2.slice_partition[twin.l2.route(physical(self.atlas, pool))]
        pools = [iter(pool[home == one].tolist()) for one in (0, 1)]
        near, far, handed = (
            {sm: list(islice(pools[partition[sm] ^ across], _CHASE_LOADS)) for sm in sms}
            for across in (0, 1, 1)
        )
        # A far read of a line that is near for its first reader finds it at home, and finds no copy.
        first: dict[int, list[int]] = {}
        for turn, (sm, lines) in enumerate(handed.items()):
            others = np.flatnonzero(partition != partition[sm])
            first.setdefault(int(others[turn % len(others)]), []).extend(lines)
        waits = (
            self._waits([(opcode, lines) for lines in (near, near, far, far, first, handed)]) / _CHASE_LOADS
        )
        keys = (
            schema.DRAM_LATENCY_NEAR,
            schema.L2_LATENCY_NEAR,
            schema.DRAM_LATENCY_FAR,
            schema.L2_LATENCY_COPY,
            schema.L2_LATENCY_FAR,
        )
        return dict(zip(keys, np.delete(waits, 4), strict=True))

    def constant_latencies(self) -> dict[str, float]:
        """Measures one SM's indexed constant loads when they miss the GCC, hit L1, and hit the GCC."""
        value = self.atlas.value
        step = max(value(schema.CONST_L1.line_bytes), self.atlas.value_or(schema.GCC.line_bytes, 0))
        lines, size = [step * index for index in range(_CHASE_LOADS)], value(schema.CONST_L1.bytes)
        flush = list(range(32 * KIB, 32 * KIB + 2 * size, value(schema.CONST_L1.line_bytes)))
        stages = [lines, lines[-1:] * _CHASE_LOADS, flush, lines]
        # A launch empties the caches, so each kernel goes one stage further than the last.
        walks = [{0: [*chain(*stages[: end + 1])]} for end in range(len(stages))]
        waits = (
            np.diff(self._waits([(traces.CONSTANT_LOAD, walk) for walk in walks]), prepend=0) / _CHASE_LOADS
        )
        keys = (schema.GCC.miss_latency, schema.CONST_L1.latency, schema.CONST_L1.miss_latency)
        return dict(zip(keys, np.delete(waits, 2), strict=True))

    def bandwidth(self, key: str, bytes_per_sm: int) -> float:
        """Returns the bandwidth from two streams of different lengths, so that start and end cancel.

        For DRAM writes, L2 is first filled with dirty lines, so use an atlas with a small L2.
        """
        level, _, direction = key.split(".")
        opcode, sms = traces.STORE if direction == "write" else traces.LOAD_PAST_L1, self.atlas.card.sms
        round_bytes = sms * _WARPS * traces.WIDE_BYTES
        short = max(bytes_per_sm * sms // round_bytes // 3, 1)
        if level == "l2":
            # Like the probe, it uses a third of L2, so that the lines and their copies all fit.
            held = min(max(self.atlas.card.l2_bytes // 3 // round_bytes, 1), 3 * short)
            lengths = [held * (direction == "read"), short, 3 * short]
            streams = [[turn % held for turn in range(length)] for length in lengths]
        else:
            filling = 2 * self.atlas.card.l2_bytes // round_bytes + 1 if direction == "write" else 0
            streams = [list(range(*ends)) for ends in pairwise(np.cumsum([0, filling, short, 3 * short]))]
        cycles = self.simulation.run([self._stream(opcode, rounds) for rounds in streams if rounds]).cycles
        return 2 * short * round_bytes / (cycles[-1] - cycles[-2]) * self.atlas.card.sm_clock_mhz / 1000

    def _stream(self, opcode: str, rounds: Sequence[int]) -> Kernel:
        sms = self.atlas.card.sms

        def warp(number: int) -> list[str]:
            places = (turn * sms * _WARPS + number for turn in rounds)
            return traces.streamed(
                opcode, (traces.GLOBAL_BASE + place * traces.WIDE_BYTES for place in places)
            )

        return Kernel([[warp(sm * _WARPS + own) for own in range(_WARPS)] for sm in range(sms)])

    def _pool(self) -> NDArray[np.int64]:
        return traces.GLOBAL_BASE + LINE * np.random.default_rng(0).permutation(_POOL_LINES)

    def _sample(self) -> list[int]:
        """Chooses SMs that are spread evenly over the GPCs."""
        sms = np.arange(self.atlas.card.sms)
        if self.atlas.has_map(schema.SM_GPC):
            sms = np.argsort(self.atlas.map(schema.SM_GPC), kind="stable")
        return [int(group[len(group) // 2]) for group in np.array_split(sms, min(_TIMED_SMS, len(sms)))]

    def _waits(self, kernels: Sequence[tuple[str, Mapping[int, Sequence[int]]]]) -> NDArray[np.float64]:
        """Returns the mean time of a pointer chase in each kernel.

        The chase is its SM's only warp, so in every cycle it either issues or waits on the scoreboard.
        """

        def kernel(opcode: str, chains: Mapping[int, Sequence[int]]) -> Kernel:
            steps = {
                sm: [*traces.chained(opcode, addresses), traces.WAIT] for sm, addresses in chains.items()
            }
            return traces.on_sms(steps, self.atlas.card.sms)

        log = self.simulation.run([kernel(*each) for each in kernels])
        waiting = np.diff(log.each_kernel("W0_Scoreboard:"), prepend=0)
        issuing = [sum(map(len, chains.values())) for _, chains in kernels]
        return np.asarray((waiting + issuing) / [len(chains) for _, chains in kernels], np.float64)

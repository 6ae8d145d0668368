"""Finds where a config describes another GPU than an atlas does. Only conclusive findings are compared."""

import re
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from gematlas.atlas_data.accel_sim.check.caches import CONSTANTS, L1, L2, cache
from gematlas.atlas_data.accel_sim.check.catalogue import Dialect
from gematlas.atlas_data.accel_sim.check.l1 import ADAPTIVE, UNIFIED
from gematlas.atlas_data.accel_sim.check.memory import CHANNELS, ROUTING, dram_timings
from gematlas.atlas_data.accel_sim.check.pipelines import THREADS
from gematlas.atlas_data.accel_sim.check.problems import Effect, Rule, Severity
from gematlas.atlas_data.accel_sim.check.settings import Config, UnusableError
from gematlas.atlas_data.accel_sim.check.values import reachable, scan_list
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.schema import Key
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.units import KIB, SECTOR, format_bytes

_CLOCKS = "gpgpu_clock_domains"
_POLICIES = {"L": "lru", "F": "fifo"}
_SIZE_TOLERANCE = 0.02
_TIME_TOLERANCE, _SIMULATOR_CYCLES = 0.15, 12
"""Options only estimate a latency, because the simulator's pipelines and queues add some cycles of their own.
"""


def compare(config: Config, atlas: Atlas) -> None:
    comparison = _Comparison(config, atlas)
    parts = (
        comparison.sms,
        comparison.limits,
        comparison.slices,
        comparison.l2,
        comparison.partitions,
        comparison.l1,
        comparison.constants,
    )
    for part in (*parts, comparison.sm_latencies, comparison.outer_latencies, comparison.bandwidths):
        with suppress(UnusableError):
            part()


@dataclass(frozen=True)
class _Comparison:
    config: Config
    atlas: Atlas

    def _mean_of(self, *keys: Key[float]) -> float | None:
        """Returns the mean of those of these findings that are known."""
        values = [self.atlas.value_or(key, None) for key in keys]
        numbers = [value for value in values if isinstance(value, int | float) and value > 0]
        return fmean(numbers) if numbers else None

    def _differs(self, option: str, what: str, here: object, there: object, source: str) -> None:
        card = self.atlas.card
        whose = f"the {'simulated ' * card.simulated}{'hypothetical ' * card.hypothetical}card"
        message = one_line(f"{what}: {here} here, {there} on {whose} ({source}).")
        self.config.report(Severity.NOTE, Effect.DIFFERS, Rule.ATLAS, option, message)

    def _count(self, option: str, what: str, here: float, key: Key[float]) -> None:
        if (there := self._mean_of(key)) and there != here:
            self._differs(option, what, f"{here:g}", f"{there:g}", key)

    def _size(self, option: str, what: str, here: int, *keys: Key[float]) -> None:
        for key in keys:
            if there := self._mean_of(key):
                if abs(here - there) > _SIZE_TOLERANCE * there:
                    self._differs(option, what, format_bytes(here), format_bytes(round(there)), key)
                return

    def _policy(self, option: str, what: str, letter: str, key: Key[str]) -> None:
        if self.atlas.knows(key) and str(there := self.atlas.value(key)).lower() != _POLICIES[letter]:
            self._differs(option, what, _POLICIES[letter], there, key)

    def _cycles(self, option: str, what: str, here: float, *keys: Key[float]) -> None:
        there = self._mean_of(*keys)
        if there and not there * (1 - _TIME_TOLERANCE) - _SIMULATOR_CYCLES <= here <= there * (
            1 + _TIME_TOLERANCE
        ):
            known = [key for key in keys if self._mean_of(key)]
            source = " and ".join(known) + (", their mean" if len(known) > 1 else "")
            self._differs(option, what, f"about {here:.0f} cycles", f"{there:.0f}", source)

    def _clocks(self) -> list[float]:
        numbers = re.findall(r"[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?", self.config.text(_CLOCKS))
        return [float(number) for number in numbers[:4]]

    def sms(self) -> None:
        if self._mean_of(schema.SMS):
            self._count("gpgpu_n_clusters", "SMs", self.config.sms, schema.SMS)
        elif self.config.sms != self.atlas.card.sms:
            self._differs("gpgpu_n_clusters", "SMs", self.config.sms, self.atlas.card.sms, "the driver")
        self._count(_CLOCKS, "The SM clock in MHz", self._clocks()[0], schema.CARD_SM_CLOCK)

    def limits(self) -> None:
        card = self.atlas.card
        for option, what, there in (
            (THREADS, "Threads of an SM", card.threads_per_sm),
            ("gpgpu_shader_cta", "Blocks of an SM", card.blocks_per_sm),
            ("gpgpu_shader_registers", "Registers of an SM", card.registers_per_sm),
        ):
            here = (
                scan_list(self.config.text(option), ":")[0]
                if option == THREADS
                else self.config.number(option)
            )
            if here != there:
                self._differs(option, what, here, there, "the driver")
        name = "gpgpu_shmem_size"
        self._size(name, "Shared memory of an SM", self.config.number(name), schema.CARD_SHARED_BYTES)

    def slices(self) -> None:
        self._count(CHANNELS, "L2 slices", self.config.slices, schema.L2_SLICES)
        if self.atlas.knows(schema.L2_SLICE_HASH):
            here = f"the simulator's routing {self.config.number(ROUTING)}"
            self._differs(ROUTING, "The slice of an address", here, "a hash of its own", schema.L2_SLICE_HASH)

    def l2(self) -> None:
        found = cache(self.config, L2)
        usable = reachable(found.sets) * found.ways * found.line * self.config.slices if found else 0
        self._size(L2, "L2 in use", usable, schema.L2_BYTES, schema.CARD_L2_BYTES)
        if found:
            self._count(L2, "Sets of an L2 slice", found.sets, schema.L2_SETS)
            self._count(L2, "L2 ways", found.ways, schema.L2_WAYS)
            self._count(L2, "Bytes of an L2 line", found.line, schema.L2_LINE_BYTES)
            self._count(
                L2,
                "Bytes that a miss fills",
                SECTOR if found.kind == "S" else found.line,
                schema.L2_FILL_BYTES,
            )
            self._policy(L2, "L2 replacement", found.policy, schema.L2_POLICY)

    def partitions(self) -> None:
        option = "gpgpu_n_chiplet_partition" if self.config.dialect is Dialect.TWO else CHANNELS
        self._count(option, "L2 partitions", self.config.partitions, schema.L2_PARTITIONS)
        near, far = self._mean_of(schema.L2_LATENCY_NEAR), self._mean_of(schema.L2_LATENCY_FAR)
        if self.config.partitions == 2 and near and far:
            name = "inter_chiplet_queue_latency"
            if abs((here := 2 * self.config.number(name)) - (far - near)) > _TIME_TOLERANCE * abs(far - near):
                source = "l2.latency.far less l2.latency.near"
                self._differs(
                    name, "There and back between partitions", f"{here} cycles", f"{far - near:.0f}", source
                )

    def l1(self) -> None:
        config, found = self.config, cache(self.config, L1)
        if found and config.number(ADAPTIVE):
            option, size, lines = (
                UNIFIED,
                config.number(UNIFIED) * KIB,
                config.number(UNIFIED) * KIB // found.line,
            )
        else:
            lines = found.sets * found.ways if found else 0
            option, size = L1, (found.bytes if found else 0) + config.number("gpgpu_shmem_size")
        self._size(option, "L1 and shared memory", size, schema.L1_UNIFIED_BYTES)
        if found:
            slices, sets, ways = map(self._mean_of, (schema.L1_SLICES, schema.L1_SETS, schema.L1_WAYS))
            if slices and sets and ways and (found.sets, lines // found.sets) != (slices * sets, ways):
                here, there = f"{found.sets} × {lines // found.sets}", f"{slices * sets:g} × {ways:g}"
                self._differs(L1, "L1 sets and ways", here, there, "l1.slices × l1.sets, l1.ways")
            self._policy(L1, "L1 replacement", found.policy, schema.L1_POLICY)

    def constants(self) -> None:
        name = "gpgpu_perfect_inst_const_cache"
        if self.config.number(name):
            if size := self._mean_of(schema.CONST_L1.bytes):
                self._differs(
                    name,
                    "The constant cache",
                    "always hits",
                    format_bytes(round(size)),
                    schema.CONST_L1.bytes,
                )
        elif found := cache(self.config, CONSTANTS):
            self._size(CONSTANTS, "The constant cache", found.bytes, schema.CONST_L1.bytes)
            self._count(CONSTANTS, "Ways of the constant cache", found.ways, schema.CONST_L1.ways)
            self._policy(CONSTANTS, "Replacement of constants", found.policy, schema.CONST_L1.policy)

    def sm_latencies(self) -> None:
        for option, what, key in (
            ("gpgpu_smem_latency", "A shared memory load", schema.SHARED_LATENCY),
            ("gpgpu_l1_latency", "An L1 hit", schema.L1_LATENCY),
        ):
            self._cycles(option, what, self.config.number(option), key)

    def outer_latencies(self) -> None:
        config, name = self.config, "gpgpu_l2_rop_latency"
        hit = config.number("gpgpu_l1_latency") + config.number(name)
        self._cycles(
            name,
            "An L2 hit, as L1's latency and this one",
            hit,
            schema.L2_LATENCY_NEAR,
            schema.L2_LATENCY_COPY,
        )
        miss = float(hit + config.number("dram_latency"))
        if not config.number("gpgpu_simple_dram_model"):
            timings, (sm, _, _, dram) = dram_timings(config), self._clocks()
            miss += (timings["RCD"] + timings["CL"]) * sm / dram
        keys = (schema.DRAM_LATENCY_NEAR, schema.DRAM_LATENCY_FAR)[: 1 if config.partitions == 2 else 2]
        self._cycles("dram_latency", "An L2 miss, as the sum of the latencies", miss, *keys)

    def bandwidths(self) -> None:
        """Compares peak bandwidths.

        A peak below what the card sustains is wrong, but one somewhat above it may never be reached.
        """
        config, (_, _, l2, dram) = self.config, self._clocks()
        bus = SECTOR
        if not config.number("gpgpu_simple_dram_model"):
            bus = config.number("gpgpu_dram_buswidth") * config.number("gpgpu_n_mem_per_ctrlr")
            bus *= config.number("dram_data_command_freq_ratio")
        elif config.dialect is Dialect.TWO:
            bus *= config.number("gpgpu_simple_dram_clock_multiplier")
        peaks = {
            ("L2", schema.L2_READ_BANDWIDTH): config.slices * SECTOR * l2 / 1000,
            ("DRAM", schema.DRAM_READ_BANDWIDTH): config.number(CHANNELS) * bus * dram / 1000,
        }
        for (level, key), peak in peaks.items():
            there = self._mean_of(key)
            if there and not 0.95 * there <= peak <= 1.5 * there:
                self._differs(
                    _CLOCKS, f"{level} bandwidth", f"a peak of {peak:.0f} GB/s", f"{there:.0f}", key
                )

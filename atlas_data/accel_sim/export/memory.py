"""The options of what lies outside the SMs: the crossbar, L2 and DRAM."""

from gematlas.atlas_data.accel_sim.export.clocks import Channels, cited_clocks
from gematlas.atlas_data.accel_sim.export.facts import Facts, fold_sets
from gematlas.atlas_data.accel_sim.export.latencies import dram_latency, l2_latency
from gematlas.atlas_data.accel_sim.export.options import Section, Source, assumed
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import LINE, SECTOR

_DEFAULT_WAYS = 16
_IPOLY_SLICES = (16, 32, 64)
"""The polynomial hash aborts or loads the slices unevenly with any other count."""
_IPOLY, _RANDOM = 2, 4
_PACKET_HEADER_BYTES = 8

# The options cannot express the card's bank function. With real timings, bandwidth would depend on an
# invented mapping, so rows are nearly free here and the plug-in models the banks.
_DRAM_TIMINGS = {
    "nbk": 16, "nbkgrp": 4, "CCD": 1, "CCDL": 1, "RRD": 1, "RCD": 2, "RAS": 2, "RP": 1, "RC": 3,
    "CL": 2, "WL": 1, "CDLR": 1, "WR": 1, "RTPL": 1,
}  # fmt: skip
# From the top bit down: row, bank, column, and the byte in the sector. The channel is taken out at bit 8.
_ADDRESS_BITS = ("R" * 22 + "CCC" + "BBBB" + "CC" + "S" * 5).rjust(64, "0")


def crossbar(facts: Facts) -> Section:
    section = Section("Crossbar")
    section.assume("network_mode", 2, "the built-in crossbar, which needs no file of its own")
    section.assume("icnt_arbiter_algo", 0, "round robin, which simulates fastest")
    section.assume("icnt_flit_size", SECTOR + _PACKET_HEADER_BYTES, "a sector and its header a cycle")
    for name in ("icnt_in_buffer_limit", "icnt_out_buffer_limit"):
        section.assume(name, 256, "packets")
    section.assume("gpgpu_n_cluster_ejection_buffer_size", 32, "packets")
    section.assume("gpgpu_n_ldst_response_buffer_size", 8, "packets")
    if facts.knows(schema.L2_PARTITIONS) and facts.count(schema.L2_PARTITIONS) > 1:
        section.limits.append(
            f"{facts.quote(schema.L2_PARTITIONS, schema.L2_PARTITION_MASK, schema.L2_LATENCY_FAR)}. There "
            "are no partitions: every slice is equally far from every SM, and no line is copied. Data that "
            "all SMs read has the whole L2 here, and less on the card."
        )
    return section


def l2(facts: Facts) -> Section:
    channels, section = Channels.of(facts), Section("L2")
    section.set(
        "gpgpu_n_mem", channels.count, channels.source, assumed(f"{channels.slices_each} to a channel")
    )
    section.assume("gpgpu_n_sub_partition_per_mchannel", channels.slices_each, "slices of a channel")
    if channels.slices in _IPOLY_SLICES:
        routing, substitute = _IPOLY, "the simulator's polynomial hash"
    else:
        routing, substitute = _RANDOM, "a random slice for each block of addresses"
    section.assume("gpgpu_memory_partition_indexing", routing, substitute)
    if facts.knows(schema.L2_SLICES):
        section.limits.append(
            f"how addresses reach the {channels.slices} slices. Their count is kept, but the simulator's "
            f"hashes are fixed and fit only some powers of two: {substitute} stands in."
        )
    if grouping := facts.quote(schema.L2_FBPS, schema.L2_FBP_SIZES):
        section.limits.append(f"{grouping}. There are no FBPs, only {channels.count} equal channels.")

    sets, ways, sources = _slice_geometry(facts, channels.slices, section.limits)
    letter, policy_source = facts.policy(schema.L2_POLICY, section.limits)
    section.set(
        "gpgpu_cache:dl2",
        f"S:{sets}:{LINE}:{ways},{letter}:B:m:L:X,A:1024:64,32:0,{SECTOR}",
        *sources,
        policy_source,
        assumed("write-back, the index, the queues"),
    )
    for key, fixed in (
        (schema.L2_LINE_BYTES, LINE),
        (schema.L2_SECTOR_BYTES, SECTOR),
        (schema.L2_FILL_BYTES, SECTOR),
    ):
        if facts.knows(key) and facts.count(key) != fixed:
            section.limits.append(f"{facts.quote(key)}. The simulator fixes it at {fixed} B.")
    section.assume("gpgpu_cache:dl2_texture_only", 0, "L2 caches all data")
    section.set("gpgpu_l2_rop_latency", *l2_latency(facts))
    if facts.knows(schema.L2_LATENCY_NEAR):
        section.limits.append(
            "one latency for all loads. It is set for those that miss L1; loads that pass L1 by, and "
            "atomics, are faster by about an L1 hit."
        )
    if writes := facts.quote(schema.L2_WRITE_BANDWIDTH):
        section.limits.append(f"{writes}. A slice takes writes as fast as reads.")
    section.assume("gpgpu_dram_partition_queues", "64:64:64:64", "requests into and out of a slice")
    section.assume("gpgpu_perf_sim_memcpy", 1, "a copy to the card leaves its data in L2")
    return section


def _slice_geometry(facts: Facts, slices: int, limits: list[str]) -> tuple[int, int, list[Source]]:
    if not facts.knows(schema.L2_SETS, schema.L2_WAYS):
        lines = max(facts.card.l2_bytes // slices // LINE, 1)
        found_ways = facts.count(schema.L2_WAYS) if facts.knows(schema.L2_WAYS) else _DEFAULT_WAYS
        sets, _ = fold_sets(max(lines // found_ways, 1), found_ways)
        substitute = facts.fallback("sets and ways that make up the size", schema.L2_SETS, schema.L2_WAYS)
        return sets, round(lines / sets), [substitute, facts.cite(schema.CARD_L2_BYTES)]
    found_sets, found_ways = facts.count(schema.L2_SETS), facts.count(schema.L2_WAYS)
    sets, ways = fold_sets(found_sets, found_ways)
    source = facts.cite(schema.L2_SETS, schema.L2_WAYS)
    if sets == found_sets:
        return sets, ways, [source]
    limits.append(
        f"{source.detail}. A set count that is no power of two silently loses capacity. {sets} sets of "
        f"{ways} ways stand in: {sets * ways} lines a slice, for the card's {found_sets * found_ways}."
    )
    return sets, ways, [assumed(f"{sets} sets of {ways} ways"), source]


def dram(facts: Facts) -> Section:
    section = Section("Clocks and DRAM")
    clocks, sources = cited_clocks(facts)
    section.set("gpgpu_clock_domains", ":".join(map(str, clocks)), sources[0], *sources[1:])
    if writes := facts.quote(schema.DRAM_WRITE_BANDWIDTH):
        section.limits.append(f"{writes}. DRAM writes as fast as it reads.")
    section.assume("gpgpu_dram_buswidth", SECTOR // 2, "bytes: a sector a cycle at double rate")
    section.assume("gpgpu_dram_burst_length", 2, "a sector a burst")
    section.assume("dram_data_command_freq_ratio", 2, "double rate")
    section.assume("dram_dual_bus_interface", 1, "row and column commands have a bus each")
    section.set("dram_latency", *dram_latency(facts))
    timings = ":".join(f"{name}={value}" for name, value in _DRAM_TIMINGS.items())
    section.assume("gpgpu_dram_timing_opt", timings, "rows are nearly free; the plug-in models the banks")
    section.assume("dram_elimnate_rw_turnaround", 1, "turning the bus round is free")
    section.assume("gpgpu_mem_addr_mapping", f"dramid@8;{_ADDRESS_BITS}", "rows of 1 KiB")
    section.assume("dram_bnk_indexing_policy", 1, "the row is XORed into the bank")
    section.assume("dram_bnkgrp_indexing_policy", 1, "neighbouring banks are in different groups")
    section.assume("gpgpu_frfcfs_dram_sched_queue_size", 128, "requests")
    section.assume("gpgpu_dram_return_queue_size", 2048, "requests: enough to cover the latency")
    return section

"""The parameters of the path between SMs and slices: the `fabric`, and the part `partitions`."""

import numpy as np

from gematlas.atlas_data.accel_sim.export import bench_costs, latencies
from gematlas.atlas_data.accel_sim.export.clocks import Channels, clocks
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section, Source, assumed, calibrated
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.copy_slices import copy_slices
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.atlas_data.util.units import LINE, SECTOR

_MAX_SECTORS_IN_FLIGHT = 4096
"""More than an SM's warps can request, so that only the links limit bandwidth."""
_MAX_FILL_LOAD = 0.9
"""The share of the store path that the fills of a DRAM stream may take.

Nearer to 1, they would slow the stream.
"""
_MIN_SAME_SET_PERCENT = 99
"""At or above this, the copies that seem to lie in another set are taken for timing noise."""
_MISSES = (
    (schema.DRAM_LATENCY_NEAR, schema.L2_LATENCY_NEAR),
    (schema.DRAM_LATENCY_FAR, schema.L2_LATENCY_FAR),
)


def fabric(facts: Facts) -> Section:
    section = Section("The fabric, which l2_sets and partitions share. Rates are in B/cycle; 0 is no limit")
    section.assume("fabric.in_flight", _MAX_SECTORS_IN_FLIGHT, "sectors that an SM can have under way")
    (hit, hit_sources), (miss, miss_sources) = latencies.L2.total(facts), latencies.DRAM.total(facts)
    in_sm, in_dram = _spent_in_sm(facts), _spent_in_dram(facts)
    less = calibrated(f"less {in_sm:.0f} cycles in the SM")
    section.set("fabric.hit_cycles", values.cycles(hit - in_sm), hit_sources[0], *hit_sources[1:], less)
    less = calibrated(f"less {hit:.0f} cycles for a hit and {in_dram:.0f} in the simulator's DRAM")
    section.set(
        "fabric.miss_cycles", values.cycles(miss - hit - in_dram), miss_sources[0], *miss_sources[1:], less
    )

    if facts.atlas.has_map(schema.SM_GPC):
        gpcs, source = facts.atlas.map(schema.SM_GPC), facts.cite_map(schema.SM_GPC)
    else:
        gpcs, source = np.arange(facts.sms), assumed("no GPCs (topology.gpcs is not probed)")
    section.set("fabric.sm_gpc", values.numbers(gpcs), source)
    _set_rate(section, facts, "fabric.read_rate", schema.L2_READ_BANDWIDTH)
    _set_rate(section, facts, "fabric.write_rate", schema.L2_WRITE_BANDWIDTH)
    _set_rate(section, facts, "fabric.write_back_rate", schema.DRAM_WRITE_BANDWIDTH)
    largest = np.bincount(gpcs).max() / len(gpcs)
    _set_rate(
        section, facts, "fabric.gpc_rate", schema.LINK_GPC_BANDWIDTH, {schema.L2_READ_BANDWIDTH: largest}
    )
    # A far line passes two slices, and half of all lines are far.
    each = 1 / Channels.of(facts).slices
    shares = {
        schema.L2_READ_BANDWIDTH: each,
        schema.L2_WRITE_BANDWIDTH: 1.5 * each,
        schema.DRAM_READ_BANDWIDTH: 1.5 * each,
    }
    _set_rate(section, facts, "fabric.slice_rate", schema.LINK_SLICE_BANDWIDTH, shares)

    _set_fill_write(section, facts)
    for name, cost, stream in (
        ("lone_read", bench_costs.LONE_READ, schema.L2_READ_BANDWIDTH),
        ("lone_write", bench_costs.LONE_WRITE, schema.L2_WRITE_BANDWIDTH),
        ("partial_write", bench_costs.PARTIAL_WRITE, schema.L2_WRITE_BANDWIDTH),
    ):
        sectors, source = _in_sectors(facts, cost, stream)
        section.set(f"fabric.{name}", f"{np.clip(sectors, 1, LINE // SECTOR):.2f}", source)
    sectors, source = _in_sectors(facts, bench_costs.REDUCED_SECTOR, schema.L2_WRITE_BANDWIDTH)
    section.set("fabric.reduction", f"{max(sectors, 1):.2f}", source)
    sectors, source = _in_sectors(facts, bench_costs.SHARED_SECTOR, schema.L2_READ_BANDWIDTH)
    section.set("fabric.merged_reads", max(round(1 / max(sectors, 1 / facts.sms)), 1), source)
    return section


def _set_fill_write(section: Section, facts: Facts) -> None:
    """Sets what a fill takes from the store path.

    A sector that a kernel copies costs a fill and a store. The cost is capped so that reads alone never wait
    for it.
    """
    cost, streams = bench_costs.COPIED_SECTOR, (schema.L2_WRITE_BANDWIDTH, schema.DRAM_READ_BANDWIDTH)
    if not facts.knows(*cost.keys, *streams):
        section.set("fabric.fill_write", 0, facts.fallback("fills are free", *cost.keys, *streams))
        return
    sectors, source = _in_sectors(facts, cost, streams[0])
    max_cost = _MAX_FILL_LOAD * facts.number(streams[0]) / facts.number(streams[1])
    section.set("fabric.fill_write", f"{np.clip(sectors - 1, 0, max_cost):.2f}", source)


def _in_sectors(facts: Facts, cost: bench_costs.Cost, stream: schema.Key[float]) -> tuple[float, Source]:
    """Expresses a cost as a multiple of what one sector of a stream costs."""
    keys = (*cost.keys, stream)
    if not facts.knows(*keys):
        return 1, facts.fallback("every sector costs the same", *keys)
    return cost.cycles(facts) * values.per_cycle(facts, facts.number(stream)) / SECTOR, facts.cite(*keys)


def partitions(facts: Facts) -> Section:
    atlas, section = facts.atlas, Section("Part partitions")
    values.require(facts, schema.L2_PARTITIONS)
    if facts.count(schema.L2_PARTITIONS) != 2:
        raise values.MissingFindingError(f"{facts.quote(schema.L2_PARTITIONS)}, and this part models two")
    hits = schema.L2_LATENCY_NEAR, latencies.repeated_far_load(facts)
    values.require(facts, schema.L2_SLICES, *hits, *_MISSES[0], *_MISSES[1])
    values.require_map(facts, schema.SM_PARTITION)
    values.require_map(facts, schema.LOAD_LATENCY)
    sm_partition, slice_partition = atlas.map(schema.SM_PARTITION), atlas.map(schema.SLICE_PARTITION)
    section.set("partitions.sm_side", values.numbers(sm_partition), facts.cite_map(schema.SM_PARTITION))
    section.set(
        "partitions.slice_side", values.numbers(slice_partition), facts.cite_map(schema.SLICE_PARTITION)
    )
    _set_copy_places(section, facts)
    _set_coherence(section, facts)

    crossing = facts.number(schema.L2_LATENCY_FAR) - facts.number(hits[1])
    section.set(
        "partitions.crossing_cycles", values.cycles(crossing), facts.cite(schema.L2_LATENCY_FAR, hits[1])
    )
    in_dram = _spent_in_dram(facts)
    section.set(
        "partitions.miss_cycles",
        values.cycles([facts.number(miss) - facts.number(hit) - in_dram for miss, hit in _MISSES]),
        facts.cite(*(miss for miss, _ in _MISSES)),
        calibrated(f"less a hit, and {in_dram:.0f} cycles in the simulator's DRAM"),
    )
    crossing_share = np.bincount(sm_partition).max() / len(sm_partition) / 2
    shares = dict.fromkeys((schema.DRAM_READ_BANDWIDTH, schema.L2_WRITE_BANDWIDTH), crossing_share)
    _set_rate(section, facts, "partitions.link_rate", schema.LINK_PARTITION_BANDWIDTH, shares)

    # The map gives the differences between pairs. The findings give the mean, without timing overhead.
    table, far = atlas.map(schema.LOAD_LATENCY).astype(np.float64), sm_partition[:, None] != slice_partition
    for chosen, key in zip((~far, far), hits, strict=True):
        table[chosen] += facts.number(key) - table[chosen].mean()
    in_sm = _spent_in_sm(facts)
    sources = facts.cite_map(schema.LOAD_LATENCY), calibrated(f"less {in_sm:.0f} cycles in the SM")
    for sm, row in enumerate(table):
        section.set(f"partitions.hit_cycles.{sm}", values.cycles(np.rint(row - in_sm)), *sources)
    return section


def _set_copy_places(section: Section, facts: Facts) -> None:
    copies, measured = copy_slices(facts.atlas)
    guess = assumed("the same place in the mirror FBP (the copy_slice map is inconclusive)")
    source = facts.cite_map(schema.COPY_SLICE) if measured else guess
    known = facts.knows(key := schema.L2_COPY_SAME_SET)
    same_set = facts.cite(key) if known else facts.fallback("a copy has its home's set", key)
    section.set("partitions.copy_slice", values.numbers(copies), source, same_set)
    if known and facts.atlas.value(key) < _MIN_SAME_SET_PERCENT:
        section.limits.append(f"{facts.quote(key)}. Here every copy has its home's set.")


def _set_coherence(section: Section, facts: Facts) -> None:
    rules = known_rules(facts.atlas)
    source = assumed("the twin's plain rules (l2.coherence is not probed)")
    if facts.atlas.has_map(schema.COHERENCE_TABLE):
        source = facts.cite_map(schema.COHERENCE_TABLE)
    for name, effects in zip(("home", "copy"), zip(*rules.coherence, strict=True), strict=True):
        section.set(f"partitions.{name}_effects", values.numbers(effects), source)
    if facts.knows(schema.L2_WAYS, schema.L2_COPY_WAYS):
        barred = max(facts.count(schema.L2_WAYS) - facts.atlas.value(schema.L2_COPY_WAYS), 0)
        source = facts.cite(schema.L2_WAYS, schema.L2_COPY_WAYS)
    else:
        barred, source = 0, facts.fallback("copies compete for all ways", schema.L2_WAYS, schema.L2_COPY_WAYS)
    section.set("partitions.ways_without_copies", barred, source)
    for name, rule in (
        ("copy_needs_home", schema.L2_COPY_NEEDS_HOME),
        ("copy_needs_whole_fill", schema.L2_COPY_NEEDS_WHOLE_FILL),
        ("far_atomic_one_sector", schema.L2_FAR_ATOMIC_ONE_SECTOR),
    ):
        values.set_rule(section, facts, f"partitions.{name}", rule, 0)
    known = facts.knows(key := schema.L2_INVALIDATION_CYCLES)
    source = facts.cite(key) if known else facts.fallback("no wait", key)
    section.set("partitions.invalidation_cycles", values.cycles(facts.atlas.value_or(key, 0)), source)


def _spent_in_sm(facts: Facts) -> float:
    return latencies.l1_latency(facts)[0] + facts.calibration.overhead("plugin.l2", clocks(facts))


def _spent_in_dram(facts: Facts) -> float:
    return facts.calibration.overhead("plugin.dram", clocks(facts))


def _set_rate(
    section: Section,
    facts: Facts,
    name: str,
    key: schema.Key[float],
    shares: dict[schema.Key[float], float] | None = None,
) -> None:
    """Sets a link's rate, widened if it could not carry its share of one of the whole card's measured
    streams.
    """
    if not facts.knows(key):
        section.set(name, 0, facts.fallback("no limit", key))
        return
    rate, sources = facts.number(key), [facts.cite(key)]
    for stream, share in (shares or {}).items():
        if facts.knows(stream) and share * facts.number(stream) > rate:
            rate = share * facts.number(stream)
            sources = [assumed(f"widened to carry its share of {stream}"), facts.cite(key)]
    section.set(name, f"{values.per_cycle(facts, rate):.2f}", sources[0], *sources[1:])

"""The parameters of the way between SMs and slices: the `fabric`, and the part `partitions`."""

import numpy as np

from gematlas.atlas_data.accel_sim.export import bench_costs, latencies
from gematlas.atlas_data.accel_sim.export.clocks import Channels, clocks
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section, Source, assumed, calibrated
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.model.copy_slices import copy_slices
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.atlas_data.util.units import LINE, SECTOR

_IN_FLIGHT = 4096
_BUSIEST_LINK = 0.9
_ALL_BUT_NOISE = 99
_HITS = ("l2.latency.near", "l2.latency.copy")
_MISSES = (("dram.latency.near", "l2.latency.near"), ("dram.latency.far", "l2.latency.far"))


def fabric(facts: Facts) -> Section:
    section = Section("The fabric, which l2_sets and partitions share. Rates are in B/cycle; 0 is no limit")
    section.assume("fabric.in_flight", _IN_FLIGHT, "sectors that an SM can have under way")
    (hit, hit_sources), (miss, miss_sources) = latencies.L2.total(facts), latencies.DRAM.total(facts)
    in_sm, in_dram = _spent_in_sm(facts), _spent_in_dram(facts)
    less = calibrated(f"less {in_sm:.0f} cycles in the SM")
    section.set("fabric.hit_cycles", values.cycles(hit - in_sm), hit_sources[0], *hit_sources[1:], less)
    less = calibrated(f"less {hit:.0f} cycles for a hit and {in_dram:.0f} in the simulator's DRAM")
    section.set(
        "fabric.miss_cycles", values.cycles(miss - hit - in_dram), miss_sources[0], *miss_sources[1:], less
    )

    if facts.atlas.has_map("topology", "sm_gpc"):
        gpcs, source = facts.atlas.map("topology", "sm_gpc"), values.mapped("topology", "sm_gpc")
    else:
        gpcs, source = np.arange(facts.sms), assumed("no GPCs (topology.gpcs is not probed)")
    section.set("fabric.sm_gpc", values.numbers(gpcs), source)
    _set_rate(section, facts, "fabric.read_rate", "l2.bandwidth.read")
    _set_rate(section, facts, "fabric.write_rate", "l2.bandwidth.write")
    _set_rate(section, facts, "fabric.write_back_rate", "dram.bandwidth.write")
    largest = np.bincount(gpcs).max() / len(gpcs)
    _set_rate(section, facts, "fabric.gpc_rate", "link.gpc.bandwidth", {"l2.bandwidth.read": largest})
    # A far line passes two slices, and half of all lines are far.
    each = 1 / Channels.of(facts).slices
    shares = {"l2.bandwidth.read": each, "l2.bandwidth.write": 1.5 * each, "dram.bandwidth.read": 1.5 * each}
    _set_rate(section, facts, "fabric.slice_rate", "link.slice.bandwidth", shares)

    _set_fill_write(section, facts)
    for name, cost, stream in (
        ("lone_read", bench_costs.LONE_READ, "l2.bandwidth.read"),
        ("lone_write", bench_costs.LONE_WRITE, "l2.bandwidth.write"),
        ("partial_write", bench_costs.PARTIAL_WRITE, "l2.bandwidth.write"),
    ):
        sectors, source = _in_sectors(facts, cost, stream)
        section.set(f"fabric.{name}", f"{np.clip(sectors, 1, LINE // SECTOR):.2f}", source)
    sectors, source = _in_sectors(facts, bench_costs.SHARED_SECTOR, "l2.bandwidth.read")
    section.set("fabric.merged_reads", max(round(1 / max(sectors, 1 / facts.sms)), 1), source)
    return section


def _set_fill_write(section: Section, facts: Facts) -> None:
    """A copied sector costs a fill and a store. No fill costs so much that reads alone would wait for it."""
    cost, streams = bench_costs.COPIED_SECTOR, ("l2.bandwidth.write", "dram.bandwidth.read")
    if not facts.knows(*cost.keys, *streams):
        section.set("fabric.fill_write", 0, facts.lacking("fills are free", *cost.keys, *streams))
        return
    sectors, source = _in_sectors(facts, cost, streams[0])
    most = _BUSIEST_LINK * facts.number(streams[0]) / facts.number(streams[1])
    section.set("fabric.fill_write", f"{np.clip(sectors - 1, 0, most):.2f}", source)


def _in_sectors(facts: Facts, cost: bench_costs.Cost, stream: str) -> tuple[float, Source]:
    """A cost, against that of one sector of a stream."""
    keys = (*cost.keys, stream)
    if not facts.knows(*keys):
        return 1, facts.lacking("every sector costs the same", *keys)
    return cost.cycles(facts) * values.per_cycle(facts, facts.number(stream)) / SECTOR, facts.cite(*keys)


def partitions(facts: Facts) -> Section:
    atlas, section = facts.atlas, Section("Part partitions")
    values.need(facts, "l2.partitions")
    if facts.count("l2.partitions") != 2:
        raise values.LackingError(f"{facts.quote('l2.partitions')}, and this part models two")
    values.need(facts, "l2.slices", *_HITS, *_MISSES[0], *_MISSES[1])
    values.need_map(facts, "topology", "sm_partition")
    values.need_map(facts, "slices", "load_latency")
    sm_side, slice_side = atlas.map("topology", "sm_partition"), atlas.map("slices", "slice_partition")
    section.set("partitions.sm_side", values.numbers(sm_side), values.mapped("topology", "sm_partition"))
    section.set(
        "partitions.slice_side", values.numbers(slice_side), values.mapped("slices", "slice_partition")
    )
    _set_copy_places(section, facts)
    _set_coherence(section, facts)

    crossing = facts.number("l2.latency.far") - facts.number("l2.latency.copy")
    section.set("partitions.crossing_cycles", values.cycles(crossing), facts.cite("l2.latency.far", _HITS[1]))
    in_dram = _spent_in_dram(facts)
    section.set(
        "partitions.miss_cycles",
        values.cycles([facts.number(miss) - facts.number(hit) - in_dram for miss, hit in _MISSES]),
        facts.cite(*(miss for miss, _ in _MISSES)),
        calibrated(f"less a hit, and {in_dram:.0f} cycles in the simulator's DRAM"),
    )
    crossing_share = np.bincount(sm_side).max() / len(sm_side) / 2
    shares = dict.fromkeys(("dram.bandwidth.read", "l2.bandwidth.write"), crossing_share)
    _set_rate(section, facts, "partitions.link_rate", "link.partition.bandwidth", shares)

    # The map has the pattern, and the findings have the level without the timing's own cost.
    table, far = atlas.map("slices", "load_latency").astype(np.float64), sm_side[:, None] != slice_side
    for chosen, key in zip((~far, far), _HITS, strict=True):
        table[chosen] += facts.number(key) - table[chosen].mean()
    in_sm = _spent_in_sm(facts)
    sources = values.mapped("slices", "load_latency"), calibrated(f"less {in_sm:.0f} cycles in the SM")
    for sm, row in enumerate(table):
        section.set(f"partitions.hit_cycles.{sm}", values.cycles(np.rint(row - in_sm)), *sources)
    return section


def _set_copy_places(section: Section, facts: Facts) -> None:
    copies, measured = copy_slices(facts.atlas)
    guess = assumed("the same place in the mirror FBP (the copy_slice map is inconclusive)")
    source = values.mapped("coherence", "copy_slice") if measured else guess
    known = facts.knows(key := "l2.copy.same_set")
    same_set = facts.cite(key) if known else facts.lacking("a copy has its home's set", key)
    section.set("partitions.copy_slice", values.numbers(copies), source, same_set)
    if known and facts.atlas.value(key) < _ALL_BUT_NOISE:
        section.limits.append(f"{facts.quote(key)}. Here every copy has its home's set.")


def _set_coherence(section: Section, facts: Facts) -> None:
    rules = known_rules(facts.atlas)
    source = assumed("the twin's plain rules (l2.coherence is not probed)")
    if facts.atlas.has_map("coherence", "table"):
        source = values.mapped("coherence", "table")
    for name, effects in zip(("home", "copy"), zip(*rules.coherence, strict=True), strict=True):
        section.set(f"partitions.{name}_effects", values.numbers(effects), source)
    if facts.knows("l2.ways", "l2.copy.ways"):
        barred = max(facts.count("l2.ways") - facts.count("l2.copy.ways"), 0)
        source = facts.cite("l2.ways", "l2.copy.ways")
    else:
        barred, source = 0, facts.lacking("copies compete for all ways", "l2.ways", "l2.copy.ways")
    section.set("partitions.ways_without_copies", barred, source)
    for name, key in (
        ("copy_needs_home", "l2.copy.needs_home"),
        ("copy_needs_whole_fill", "l2.copy.needs_whole_fill"),
        ("far_atomic_one_sector", "l2.coherence.far_atomic.one_sector"),
    ):
        values.set_rule(section, facts, f"partitions.{name}", key, 0)
    known = facts.knows(key := "l2.coherence.invalidation")
    source = facts.cite(key) if known else facts.lacking("no wait", key)
    section.set("partitions.invalidation_cycles", values.cycles(facts.atlas.value_or(key, 0)), source)


def _spent_in_sm(facts: Facts) -> float:
    return latencies.l1_latency(facts)[0] + facts.calibration.overhead("plugin.l2", clocks(facts))


def _spent_in_dram(facts: Facts) -> float:
    return facts.calibration.overhead("plugin.dram", clocks(facts))


def _set_rate(
    section: Section, facts: Facts, name: str, key: str, shares: dict[str, float] | None = None
) -> None:
    """A link is at least as wide as its share of each of the whole card's measured streams."""
    if not facts.knows(key):
        section.set(name, 0, facts.lacking("no limit", key))
        return
    rate, sources = facts.number(key), [facts.cite(key)]
    for stream, share in (shares or {}).items():
        if facts.knows(stream) and share * facts.number(stream) > rate:
            rate = share * facts.number(stream)
            sources = [assumed(f"widened to carry its share of {stream}"), facts.cite(key)]
    section.set(name, f"{values.per_cycle(facts, rate):.2f}", sources[0], *sources[1:])

"""SM to TPC, GPC and partition.

The SMs of a GPC share a cycle counter. The two SMs of a TPC share their way to L2, so their latencies to
every line are nearly equal. An atomic is served at its line's home and a load by the nearest copy, so the
lines for which an SM's atomics take much longer than its loads are those of the other partition.
"""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inconclusive, inferred, measured
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.probe import Evidence, Probe, Result, parameter
from gematlas.engine.probes.topology import sm_groups


@dataclass(frozen=True)
class Settings:
    rounds: int = parameter(9, 3, 99, "Readings of all SMs' clocks")
    lines: int = parameter(256, 32, 2048, "Lines timed from every SM")
    repeats: int = parameter(128, 4, 1024, "Timed accesses to each line")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    clocks = np.array([context.device.clocks() for _ in range(settings.rounds)])
    clocks -= clocks.min(axis=1, keepdims=True)
    evidence = {"clocks": Array(clocks, ("round", "sm"), "cycles", "Each SM's clock after a common barrier")}

    context.progress(0.2, "timing atomics and loads")
    offsets = LINE * context.rng.choice(PAGE // LINE, settings.lines, replace=False)
    evidence["offsets"] = Array(offsets, ("line",), "B", "The lines timed")
    for name, op in (("atomic_latency", Op.ATOMIC), ("load_latency", Op.LOAD)):
        cycles = context.device.latency_map(context.buffer, offsets, context.sms, op, settings.repeats)
        evidence[name] = Array(cycles, ("sm", "line"), "cycles", f"Mean time of a warm {op.name.lower()}")
    return evidence


def infer(evidence: Evidence, known: Atlas) -> Result:
    sms = evidence["clocks"].shape[1]
    result = Result({"topology.sms": measured(sms, "", "SMs that each ran one block of a launch.", "clocks")})
    with result.attempt("topology.gpcs", "topology.gpc_sizes", evidence="clocks"):
        gpc = sm_groups.gpcs(evidence["clocks"])
        method = "Groups of SMs that share a cycle counter."
        result.maps["sm_gpc"] = Array(gpc, ("sm",), "", "GPC of each SM")
        result.findings["topology.gpcs"] = inferred(gpc.max() + 1, "", method, "clocks")
        result.findings["topology.gpc_sizes"] = inferred(np.bincount(gpc), "SMs", method, "clocks")
    with result.attempt("topology.tpcs", evidence="atomic_latency"):
        tpc = sm_groups.tpcs(evidence["atomic_latency"])
        result.maps["sm_tpc"] = Array(tpc, ("sm",), "", "TPC of each SM")
        method = "Pairs of SMs whose latencies are most like each other's, in both halves of the lines."
        result.findings["topology.tpcs"] = inferred(tpc.max() + 1, "", method, "atomic_latency")
    with result.attempt("l2.partitions", evidence="atomic_latency"):
        side = sm_groups.partitions(evidence["atomic_latency"], evidence["load_latency"])
        result.maps["sm_partition"] = Array(side, ("sm",), "", "Partition of each SM")
        method = "Sides of the card, from which the same lines take atomics much longer than loads."
        result.findings["l2.partitions"] = inferred(side.max() + 1, "", method, "atomic_latency")
    _place_gpcs(result)
    return result


def _place_gpcs(result: Result) -> None:
    finding = inconclusive("it needs both the GPCs and the partitions")
    if {"sm_gpc", "sm_partition"} <= result.maps.keys():
        gpc, side = np.unique([result.maps["sm_gpc"].data, result.maps["sm_partition"].data], axis=1)
        finding = inferred(side, "", "The partition of each GPC's SMs.", "atomic_latency")
        if len(gpc) > len(set(gpc)):
            finding = inconclusive("SMs that share a clock lie in different partitions", "clocks")
            result.findings.update(dict.fromkeys(("topology.gpcs", "topology.gpc_sizes"), finding))
            del result.maps["sm_gpc"]
    result.findings["topology.gpc_partitions"] = finding


PROBE = Probe(
    name="topology",
    title="Topology",
    summary="Which TPC, GPC and L2 partition each SM belongs to.",
    needs=(),
    finds=("topology.sms", "topology.tpcs", "topology.gpcs", "topology.gpc_sizes", "l2.partitions"),
    settings=Settings,
    measure=measure,
    infer=infer,
)

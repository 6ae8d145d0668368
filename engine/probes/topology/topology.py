"""The `topology` probe: the TPC, GPC and L2 partition of each SM.

The SMs of a GPC share a cycle counter. The two SMs of a TPC share their path to L2, so their latencies to
every line are nearly equal. An atomic is served at its line's home and a load by the nearest copy, so the
lines on which an SM's atomics take much longer than its loads belong to other partitions.
"""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.probes.topology import sm_groups
from gematlas.engine.probes.topology.partitions import partitions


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
    evidence["offsets"] = Array(offsets, ("line",), "B", "The offsets of the timed lines")
    for name, op in (("atomic_latency", Op.ATOMIC), ("load_latency", Op.LOAD)):
        cycles = context.device.latency_map(context.buffer, offsets, context.sms, op, settings.repeats)
        evidence[name] = Array(cycles, ("sm", "line"), "cycles", f"Mean time of a warm {op.name.lower()}")
    return evidence


def infer(evidence: Evidence, known: Atlas) -> Result:
    clocks, atomic = evidence["clocks"], evidence["atomic_latency"]
    result = Result(schema.SMS.measured(clocks.shape[1], "Each SM ran one block of a launch.", "clocks"))
    findings, maps = result.findings, result.maps
    with result.attempt(schema.GPCS, schema.GPC_SIZES, evidence="clocks"):
        gpc = sm_groups.gpcs(clocks)
        method = "SMs that share a cycle counter form a GPC."
        maps |= schema.SM_GPC.of(gpc)
        findings |= schema.GPCS.inferred(gpc.max() + 1, method, "clocks")
        findings |= schema.GPC_SIZES.inferred(np.bincount(gpc), method, "clocks")
    with result.attempt(schema.TPCS, evidence="atomic_latency"):
        tpc = sm_groups.tpcs(atomic)
        method = "SMs with the most similar latencies are paired. Both halves of the lines give these pairs."
        maps |= schema.SM_TPC.of(tpc)
        findings |= schema.TPCS.inferred(tpc.max() + 1, method, "atomic_latency")
    with result.attempt(schema.L2_PARTITIONS, evidence="atomic_latency"):
        partition = partitions(atomic, evidence["load_latency"])
        method = "SMs that are near the same lines form a partition. No group shows a further division."
        maps |= schema.SM_PARTITION.of(partition)
        findings |= schema.L2_PARTITIONS.inferred(partition.max() + 1, method, "atomic_latency")
    _add_gpc_partitions(result)
    return result


def _add_gpc_partitions(result: Result) -> None:
    """Adds each GPC's partition. A GPC that spans partitions cannot be right, so it withdraws the GPCs."""
    findings, maps = result.findings, result.maps
    if not {schema.SM_GPC, schema.SM_PARTITION} <= maps.keys():
        findings |= schema.GPC_PARTITIONS.inconclusive("it needs both the GPCs and the partitions")
        return
    gpc, partition = np.unique([maps[schema.SM_GPC].data, maps[schema.SM_PARTITION].data], axis=1)
    if len(gpc) == len(set(gpc)):
        method = "All SMs of each GPC lie in one partition."
        findings |= schema.GPC_PARTITIONS.inferred(partition, method, "atomic_latency")
        return
    del maps[schema.SM_GPC]
    for key in (schema.GPCS, schema.GPC_SIZES, schema.GPC_PARTITIONS):
        findings |= key.inconclusive("SMs that share a clock lie in different partitions", "clocks")


PROBE = Probe(
    name="topology",
    title="Topology",
    summary="Which TPC, GPC and L2 partition each SM belongs to.",
    needs=(),
    finds=(schema.SMS, schema.TPCS, schema.GPCS, schema.GPC_SIZES, schema.L2_PARTITIONS),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"quick": {}},
    seconds=Seconds(card=0.1, twin=0.1),
    finds_layout=True,
)

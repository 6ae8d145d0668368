"""SM to TPC, GPC and partition.

The SMs of a GPC share a cycle counter. Within a GPC, two SMs that halve each other's write rate share a TPC's
port. An atomic is served at its line's home, a load by the nearest copy, so the lines for which an SM's atomics
take much longer than its loads are those of the other partition.
"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.finding import inconclusive, inferred, measured
from gematlas.atlas_data.operations import Op
from gematlas.atlas_data.record import Array
from gematlas.atlas_data.units import LINE, PAGE
from gematlas.engine.devices.device import STREAM_BLOCK, Stream
from gematlas.engine.harness import Bench
from gematlas.engine.inference import topology
from gematlas.engine.inference.errors import InconclusiveError
from gematlas.engine.inference.samples import rates
from gematlas.engine.probes.probe import Evidence, Probe, Result, parameter

_WRITE_BYTES = 16 * STREAM_BLOCK
_WRITE_PASSES = 8
_WRITE_REPEATS = 3


@dataclass(frozen=True)
class Settings:
    rounds: int = parameter(9, 3, 99, "Readings of all SMs' clocks")
    lines: int = parameter(128, 32, 2048, "Lines timed from every SM")
    repeats: int = parameter(16, 4, 256, "Timed accesses to each line")


def measure(bench: Bench, settings: Settings) -> dict[str, Array]:
    clocks = np.array([bench.device.clocks() for _ in range(settings.rounds)])
    clocks -= clocks.min(axis=1, keepdims=True)
    evidence = {"clocks": Array(clocks, ("round", "sm"), "cycles", "Each SM's clock after a common barrier")}

    bench.progress(0.2, "timing atomics and loads")
    offsets = LINE * bench.rng.choice(PAGE // LINE, settings.lines, replace=False)
    evidence["offsets"] = Array(offsets, ("line",), "B", "The lines timed")
    for name, op in (("atomic_latency", Op.ATOMIC), ("load_latency", Op.LOAD)):
        cycles = bench.device.latency_map(bench.buffer, offsets, bench.sms, op, settings.repeats)
        evidence[name] = Array(cycles, ("sm", "line"), "cycles", f"Mean time of a warm {op.name.lower()}")

    bench.progress(0.4, "writing from pairs of SMs")
    with suppress(InconclusiveError):
        gpc = topology.gpcs(clocks)
        pairs = np.array([pair for pair in combinations(bench.sms, 2) if gpc[pair[0]] == gpc[pair[1]]])
        evidence["sm_pairs"] = Array(
            pairs.astype(np.int16), ("stream", "member"), "", "SMs that wrote together"
        )
        for name, writers in (("writes_alone", bench.sms[:, None]), ("writes_together", pairs)):
            streams = [Stream(Op.STORE, sms, _WRITE_BYTES, _WRITE_PASSES) for sms in writers]
            evidence[name] = bench.transfers(streams, _WRITE_REPEATS, "Writes to L2")
    return evidence


def infer(evidence: Evidence, known: Atlas) -> Result:
    sms = evidence["clocks"].shape[1]
    result = Result({"topology.sms": measured(sms, "", "SMs that each ran one block of a launch.", "clocks")})
    with result.attempt("topology.gpcs", "topology.gpc_sizes", "topology.tpcs", evidence="clocks"):
        gpc = topology.gpcs(evidence["clocks"])
        method = "Groups of SMs that share a cycle counter."
        result.maps["sm_gpc"] = Array(gpc, ("sm",), "", "GPC of each SM")
        result.findings["topology.gpcs"] = inferred(gpc.max() + 1, "", method, "clocks")
        result.findings["topology.gpc_sizes"] = inferred(np.bincount(gpc), "SMs", method, "clocks")
        with result.attempt("topology.tpcs", evidence="writes_together"):
            together, alone = (
                rates(evidence[name], "B/cycle").max(axis=1) for name in ("writes_together", "writes_alone")
            )
            tpc = topology.tpcs(sms, evidence["sm_pairs"], together, alone)
            result.maps["sm_tpc"] = Array(tpc, ("sm",), "", "TPC of each SM")
            method = "Groups of SMs that slow each other's writes."
            result.findings["topology.tpcs"] = inferred(tpc.max() + 1, "", method, "writes_together")
    with result.attempt("l2.partitions", evidence="atomic_latency"):
        side = topology.partitions(evidence["atomic_latency"], evidence["load_latency"])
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

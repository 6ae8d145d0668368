"""The paths between SMs and slices: what each carries, and how long one SM takes to read another's memory.

Each part is given more readers than it can serve: an SM reads by itself, a GPC with all its SMs, and a slice
is read by SMs of several GPCs. Only a far line's first read crosses between partitions, so that link is timed
on lines that their home has just loaded. Subtracting a stream of half the length removes the start-up time.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.device import STREAM_BLOCK, STREAM_ROUND, Stream, UnsupportedError
from gematlas.engine.measure.context import ProbeContext, transfer_table
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import (
    Evidence,
    Probe,
    Result,
    Seconds,
    declared_findings,
    optional_part,
    parameter,
)
from gematlas.engine.measure.samples import corrected, rates
from gematlas.engine.probes.l2.sets.tester import line_slices

_SLICE_READERS = 4
_SLICE_PASSES = 32
_MAX_OCCUPANCY = 0.7
"""A stream's lines take at most this share of a slice or partition, so that they all still hit."""
_MAX_READER_SHARE = 0.9
"""A rate this close to what the readers can take may be their limit, and not the link's."""
_LAYOUT = (schema.L2_SLICES, schema.L2_PARTITIONS)


@dataclass(frozen=True)
class Settings:
    repeats: int = parameter(5, 3, 99, "Timed runs of each stream")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    evidence = {"overhead": context.overhead()}
    with suppress(UnsupportedError):
        fastest = _fastest(context.device.cluster_loads(), len(context.sms))
        about = "The fastest load from another SM's shared memory; 0 if no cluster held both"
        evidence["sm_to_sm"] = Array(fastest, ("reader", "owner"), "cycles", about)

    context.progress(0.2, "SMs and GPCs")
    sm_gpc, max_bytes = context.atlas.map(schema.SM_GPC), context.device.card.l2_bytes // 8
    gpcs = [np.flatnonzero(sm_gpc == gpc) for gpc in range(sm_gpc.max() + 1)]
    for name, groups in (("sm", list(context.sms[:, None])), ("gpc", gpcs)):
        streams = [context.sustained(Op.LOAD, sms, min(STREAM_ROUND * len(sms), max_bytes)) for sms in groups]
        about = f"Each {name.upper()} reading L2"
        evidence[f"{name}_streams"] = context.transfers(streams, settings.repeats, about)
    if context.atlas.knows(*_LAYOUT):
        with optional_part(evidence):
            evidence |= _slices_and_partitions(context, settings.repeats)
    return evidence


def _fastest(loads: NDArray[np.int32], sms: int) -> NDArray[np.uint16]:
    cycles = np.full((sms, sms), 1 << 16)
    np.minimum.at(cycles, (loads[:, 0], loads[:, 1]), loads[:, 2])
    return np.asarray(cycles % (1 << 16), np.uint16)


def _slices_and_partitions(context: ProbeContext, repeats: int) -> dict[str, Array]:
    context.progress(0.5, "slices")
    slice_partition = context.atlas.map(schema.SLICE_PARTITION)
    slices = line_slices(context)[: context.device.card.l2_bytes // LINE]
    offsets = LINE * np.arange(len(slices))
    streams = []
    for number, partition in enumerate(slice_partition):
        readers, lines = (
            _sms_across_gpcs(context.atlas, partition)[:_SLICE_READERS],
            offsets[slices == number],
        )
        share = int(_MAX_OCCUPANCY * len(lines)) * LINE
        footprint = share - share % (STREAM_BLOCK * len(readers)) or share
        streams.append(Stream(Op.LOAD, readers, footprint, _SLICE_PASSES, lines=lines[: footprint // LINE]))
    evidence = {
        "slice_streams": context.transfers(streams, repeats, "A few near SMs reading each slice"),
        "slice_readers": Array(
            np.array(len(streams[0].sms)), (), "SMs", "The number of SMs that read a slice"
        ),
    }
    if slice_partition.any():
        context.progress(0.8, "between the partitions")
        evidence |= _crossings(context, offsets[(slices >= 0) & (slice_partition[slices] == 1)], 3 * repeats)
    return evidence


def _sms_across_gpcs(atlas: Atlas, partition: int) -> NDArray[np.int64]:
    """Returns the SMs of a partition, taking its GPCs in turn."""
    sm_gpc, sms = atlas.map(schema.SM_GPC), np.flatnonzero(atlas.map(schema.SM_PARTITION) == partition)
    rank_in_gpc = np.tril(sm_gpc[sms, None] == sm_gpc[sms]).sum(axis=1)
    return sms[np.argsort(rank_in_gpc, kind="stable")]


def _crossings(context: ProbeContext, far_lines: NDArray[np.int64], repeats: int) -> dict[str, Array]:
    max_readers = max(int(_MAX_OCCUPANCY * len(far_lines)) * LINE // (2 * STREAM_ROUND), 1)
    readers = _sms_across_gpcs(context.atlas, 0)[:max_readers]
    homes = np.flatnonzero(context.atlas.map(schema.SM_PARTITION) == 1)
    transfers = []
    for rounds in np.repeat([1, 2], repeats):
        lines = far_lines[: rounds * len(readers) * STREAM_ROUND // LINE]
        context.flush_l2()
        streams = [
            Stream(Op.LOAD, sms, LINE * len(lines), 1, lines=lines, warm=False) for sms in (homes, readers)
        ]
        transfers.append(context.device.stream(context.buffer, streams)[-1])
    about = "Partition 0's first reads of lines that are in partition 1, in a short and a long stream"
    return {
        "crossing_readers": Array(readers, ("sm",), "", "The SMs that read"),
        "crossings": transfer_table(np.reshape(transfers, (2, repeats, 3)), about),
    }


def infer(evidence: Evidence, known: Atlas) -> Result:
    sm_rates, gpc_rates = _median_rates(evidence["sm_streams"]), _median_rates(evidence["gpc_streams"])
    result = Result({}, schema.SM_READ_RATE.of(sm_rates) | schema.GPC_READ_RATE.of(gpc_rates))
    findings, sm_rate = result.findings, float(np.median(sm_rates))
    findings |= _median(schema.LINK_SM_BANDWIDTH, sm_rates, np.inf, "One SM reading L2.", "sm_streams")
    method = "All SMs of one GPC reading L2."
    findings |= _median(schema.LINK_GPC_BANDWIDTH, gpc_rates, np.inf, method, "gpc_streams")

    with result.attempt(schema.LINK_SLICE_BANDWIDTH, schema.LINK_PARTITION_BANDWIDTH):
        if lacking := [key for key in _LAYOUT if not known.knows(key)]:
            raise InconclusiveError(f"it needs {lacking[0]}, which is inconclusive")
        if "slice_streams" not in evidence:
            raise InconclusiveError(str(evidence["obstacle"]))
        slice_rates, limit = (
            _median_rates(evidence["slice_streams"]),
            int(evidence["slice_readers"]) * sm_rate,
        )
        result.maps.update(schema.SLICE_READ_RATE.of(slice_rates))
        method = "Near SMs reading one slice."
        findings |= _median(schema.LINK_SLICE_BANDWIDTH, slice_rates, limit, method, "slice_streams")
        findings |= _partition_link(evidence, known, sm_rate, gpc_rates)

    findings |= schema.SM_TO_SM_LATENCY.inconclusive("this card has no distributed shared memory")
    if "sm_to_sm" in evidence:
        cycles = evidence["sm_to_sm"]
        method = "A load from the shared memory of another SM of the cluster, less the overhead."
        others = cycles[~np.eye(len(cycles), dtype=bool)]
        findings[schema.SM_TO_SM_LATENCY] = corrected(others, evidence["overhead"], method, "sm_to_sm")
    return result


def _partition_link(
    evidence: Evidence, known: Atlas, sm_rate: float, gpc_rates: NDArray[Any]
) -> dict[str, Finding]:
    if "crossings" not in evidence:
        return schema.LINK_PARTITION_BANDWIDTH.inconclusive("the card has one partition")
    short, long = evidence["crossings"]
    readers = np.bincount(known.map(schema.SM_GPC)[evidence["crossing_readers"]], minlength=len(gpc_rates))
    # The timer is too coarse for so short a stream, so its cycles are converted at the measured clock.
    gigahertz = evidence["sm_streams"][..., 1].sum() / evidence["sm_streams"][..., 2].sum()
    crossing_rates = gigahertz * rates(long - np.median(short, axis=0), "B/cycle")
    limit = np.minimum(readers * sm_rate, gpc_rates).sum()
    method = "Partition 0's first reads of lines in partition 1, without the start-up time."
    return _median(schema.LINK_PARTITION_BANDWIDTH, crossing_rates, limit, method, "crossings")


def _median_rates(transfers: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(np.median(rates(transfers, "GB/s"), axis=1))


def _median(
    key: schema.Key[float], values: NDArray[Any], reader_limit: float, method: str, evidence: str
) -> dict[str, Finding]:
    median = float(np.median(values))
    if not np.isfinite(median):
        return key.inconclusive("the streams were too short to time", evidence)
    if median > _MAX_READER_SHARE * reader_limit:
        reason = f"it carries at least {median:.0f} GB/s, which is all that its readers could take"
        return key.inconclusive(reason, evidence)
    return key.measured(round(median, 1), method, evidence, uncertainty=round(float(values.std()), 1))


PROBE = Probe(
    name="links",
    title="Links",
    summary="Bandwidth of an SM, a GPC, a slice and the link between partitions; latency from SM to SM.",
    needs=(schema.GPCS,),
    uses=(*_LAYOUT, schema.L2_SLICE_HASH),
    finds=declared_findings("links"),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.3, twin=0.2),
    repeat_check="link",
)

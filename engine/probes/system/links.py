"""The paths between SMs and slices: what each carries, and how long one SM takes to read another's memory.

Each part is read through by more than it can carry: an SM by itself, a GPC by all its SMs, a slice by SMs of
several GPCs. Only a far line's first read crosses between the partitions, so that link is timed on lines that
their home has just loaded, and a stream of half the length takes the start-up out.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inconclusive, measured
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.device import STREAM_BLOCK, STREAM_ROUND, Stream, UnsupportedError
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.measure.samples import corrected, rates
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

_SLICE_READERS = 4
_SLICE_PASSES = 32
_FILL = 0.7
"""Share of a slice or partition that a stream's lines may take and still all hit."""
_READER_BOUND = 0.9
"""A rate this close to what the readers can take tells nothing of the link."""


@dataclass(frozen=True)
class Settings:
    repeats: int = parameter(5, 3, 99, "Timed runs of each stream")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    atlas, l2_bytes = context.atlas, context.device.card.l2_bytes
    sm_gpc, sm_side = atlas.map("topology", "sm_gpc"), atlas.map("topology", "sm_partition")
    slice_side = atlas.map("slices", "slice_partition")
    evidence = {"overhead": context.overhead()}
    with suppress(UnsupportedError):
        about = "The fastest load from another SM's shared memory; 0 if no cluster held both"
        evidence["sm_to_sm"] = Array(
            _fastest(context.device.cluster_loads(), len(sm_gpc)), ("reader", "owner"), "cycles", about
        )

    context.progress(0.2, "SMs and GPCs")
    gpcs = [np.flatnonzero(sm_gpc == gpc) for gpc in range(sm_gpc.max() + 1)]
    for name, groups in (("sm", list(context.sms[:, None])), ("gpc", gpcs)):
        streams = [
            context.sustained(Op.LOAD, sms, min(STREAM_ROUND * len(sms), l2_bytes // 8)) for sms in groups
        ]
        evidence[f"{name}_streams"] = context.transfers(
            streams, settings.repeats, f"Each {name.upper()} reading L2"
        )

    context.progress(0.5, "slices")
    offsets = np.arange(0, min(l2_bytes, context.buffer.size), LINE)
    slices = buffer_pages(context).slices(offsets)
    streams = []
    for number, side in enumerate(slice_side):
        readers = _across_gpcs(sm_gpc, sm_side == side)[:_SLICE_READERS]
        lines = offsets[slices == number]
        share = int(_FILL * len(lines)) * LINE
        footprint = share - share % (STREAM_BLOCK * len(readers)) or share
        streams.append(Stream(Op.LOAD, readers, footprint, _SLICE_PASSES, lines=lines[: footprint // LINE]))
    evidence["slice_streams"] = context.transfers(
        streams, settings.repeats, "A few near SMs reading each slice"
    )
    evidence["slice_readers"] = Array(
        np.array(len(streams[0].sms)), (), "SMs", "SMs in each of those streams"
    )

    if sm_side.any():
        context.progress(0.8, "between the partitions")
        evidence |= _crossings(
            context, offsets[(slices >= 0) & (slice_side[slices] == 1)], 3 * settings.repeats
        )
    return evidence


def _fastest(loads: NDArray[np.int32], sms: int) -> NDArray[np.uint16]:
    cycles = np.full((sms, sms), 1 << 16)
    np.minimum.at(cycles, (loads[:, 0], loads[:, 1]), loads[:, 2])
    return np.asarray(cycles % (1 << 16), np.uint16)


def _across_gpcs(sm_gpc: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The chosen SMs, taking the GPCs in turn."""
    sms = np.flatnonzero(chosen)
    rank_in_gpc = np.tril(sm_gpc[sms, None] == sm_gpc[sms]).sum(axis=1)
    return sms[np.argsort(rank_in_gpc, kind="stable")]


def _crossings(context: ProbeContext, far_lines: NDArray[np.int64], repeats: int) -> dict[str, Array]:
    sm_gpc, sm_side = context.atlas.map("topology", "sm_gpc"), context.atlas.map("topology", "sm_partition")
    most = int(_FILL * len(far_lines)) * LINE // (2 * STREAM_ROUND)
    readers, homes = _across_gpcs(sm_gpc, sm_side == 0)[: max(most, 1)], np.flatnonzero(sm_side == 1)
    transfers = []
    for rounds in np.repeat([1, 2], repeats):
        lines = far_lines[: rounds * len(readers) * STREAM_ROUND // LINE]
        context.flush_l2()
        streams = [
            Stream(Op.LOAD, sms, LINE * len(lines), 1, lines=lines, warm=False) for sms in (homes, readers)
        ]
        transfers.append(context.device.stream(context.buffer, streams)[-1])
    about = "First reads of lines that are in the other partition, in a short and a long stream"
    return {
        "crossing_readers": Array(readers, ("sm",), "", "The SMs that read"),
        "crossings": Array(
            np.reshape(transfers, (2, repeats, 3)),
            ("stream", "repeat", "quantity"),
            "bytes, cycles, ns",
            about,
        ),
    }


def infer(evidence: Evidence, known: Atlas) -> Result:
    result, each = Result({}), {}
    for name in ("sm", "gpc", "slice"):
        each[name] = np.median(rates(evidence[f"{name}_streams"], "GB/s"), axis=1)
        result.maps[f"{name}_read_rate"] = Array(each[name], (name,), "GB/s", "L2 hits that each one carries")
    sm_rate = float(np.median(each["sm"]))
    result.findings.update(
        {
            "link.sm.bandwidth": _typical(each["sm"], np.inf, "One SM reading L2.", "sm_streams"),
            "link.gpc.bandwidth": _typical(
                each["gpc"], np.inf, "All SMs of one GPC reading L2.", "gpc_streams"
            ),
            "link.slice.bandwidth": _typical(
                each["slice"],
                int(evidence["slice_readers"]) * sm_rate,
                "Near SMs reading one slice.",
                "slice_streams",
            ),
            "link.partition.bandwidth": inconclusive("the card has one partition"),
            "link.sm_to_sm.latency": inconclusive("this card has no distributed shared memory"),
        }
    )
    if "crossings" in evidence:
        short, long = evidence["crossings"]
        readers = np.bincount(
            known.map("topology", "sm_gpc")[evidence["crossing_readers"]], minlength=len(each["gpc"])
        )
        # The timer is too coarse for so short a stream, so its cycles are converted at the measured clock.
        clock = evidence["sm_streams"][..., 1].sum() / evidence["sm_streams"][..., 2].sum()
        added = long - np.median(short, axis=0)
        method = "First reads of lines in the other partition, one way, without the start-up."
        limit = np.minimum(readers * sm_rate, each["gpc"]).sum()
        result.findings["link.partition.bandwidth"] = _typical(
            clock * rates(added, "B/cycle"), limit, method, "crossings"
        )
    if "sm_to_sm" in evidence:
        cycles = evidence["sm_to_sm"]
        method = "A load from the shared memory of another SM of the cluster, less the overhead."
        others = cycles[~np.eye(len(cycles), dtype=bool)]
        result.findings["link.sm_to_sm.latency"] = corrected(others, evidence["overhead"], method, "sm_to_sm")
    return result


def _typical(values: NDArray[Any], readers_take: float, method: str, evidence: str) -> Finding:
    median = float(np.median(values))
    if not np.isfinite(median):
        return inconclusive("the streams were too short to time", evidence)
    if median > _READER_BOUND * readers_take:
        return inconclusive(
            f"it carries at least {median:.0f} GB/s, all that its readers could take", evidence
        )
    return measured(round(median, 1), "GB/s", method, evidence, uncertainty=round(float(values.std()), 1))


PROBE = Probe(
    name="links",
    title="Links",
    summary="Bandwidth of an SM, a GPC, a slice and the link between partitions; latency from SM to SM.",
    needs=("topology.gpcs", "l2.slices", "l2.slice_hash"),
    finds=(
        "link.sm.bandwidth",
        "link.gpc.bandwidth",
        "link.slice.bandwidth",
        "link.partition.bandwidth",
        "link.sm_to_sm.latency",
    ),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.3, twin=0.2),
    repeat_check="link",
)

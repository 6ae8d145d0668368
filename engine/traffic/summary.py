"""Turns the tallies of a finished replay into its results."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import LINE, SECTOR
from gematlas.engine.caches.records import Records
from gematlas.engine.traffic.causes import MissClassifier
from gematlas.engine.traffic.replay import Replay
from gematlas.engine.traffic.results import Causes, Counts, Limit, Numbers, Share, Traffic
from gematlas.engine.traffic.routing import op_in_l2, uses_l1
from gematlas.engine.traffic.tally import summed

OUTSIDE_ALLOCATIONS = "other addresses"
_ASSUMED_PAGES = (
    "Where pages lie in this card's memory was not recorded, so they are taken to be contiguous. "
    "The slices and sets of a real run may differ."
)
_SOME_ASSUMED_PAGES = (
    "The places of its pages were recorded, except for some that are taken to be contiguous."
)


def counts_of(replay: Replay) -> Counts:
    hierarchy, launch, card = replay.hierarchy, replay.workload.launch, replay.hierarchy.atlas.card
    flows, sets = summed(replay.tally.instructions), replay.tally.sets.reshape(hierarchy.slices, -1)
    total = summed(flows)
    in_l1 = summed(flows[np.array([uses_l1(each) for each in launch.instructions], bool)])
    writes = np.array([op_in_l2(each) in (Op.STORE, Op.ATOMIC) for each in launch.instructions], bool)
    lookups, pages = int(sets["lookups"].sum()), replay.router.pages
    return Counts(
        name=launch.name,
        card=card.title,
        hypothetical=card.hypothetical,
        simulated=card.simulated,
        estimated=any(each.estimated for each in launch.instructions),
        notes=launch.notes,
        missing=launch.missing,
        assumptions=(
            *hierarchy.assumptions,
            *replay.workload.assumptions,
            *[_SOME_ASSUMED_PAGES if pages.recorded else _ASSUMED_PAGES] * pages.assumed,
        ),
        requests=replay.requests,
        load_bytes=_bytes(flows["requested"][~writes]),
        store_bytes=_bytes(flows["requested"][writes]),
        l1_hit_rate=int(in_l1["l1_hits"]) / max(int(in_l1["requested"]), 1),
        l1_fill_bytes=_bytes(total["l2_reads"]) + _bytes(replay.tally.sms["merged"]),
        l2_read_bytes=_bytes(total["l2_reads"]),
        l2_write_bytes=_bytes(total["l2_writes"]),
        l2_atomic_bytes=_bytes(total["l2_atomics"]),
        l2_hit_rate=(lookups - int(total["l2_misses"])) / max(lookups, 1),
        far_bytes=_bytes(total["crossed"]),
        dram_read_bytes=_bytes(total["fetched"]),
        dram_write_bytes=_bytes(total["written_back"]),
        dirty_bytes=_bytes(np.bitwise_count(replay.l2.lines["dirty_sectors"])),
        l2_capacity_bytes=int(hierarchy.partition_lines.sum()) * LINE,
        l1_capacity_bytes=replay.l1_bytes,
        slice_bytes=sets["lookups"].sum(axis=1) * SECTOR,
        slice_partition=hierarchy.l2.slice_partition,
        set_bytes=sets["lookups"] * SECTOR,
        set_dram_bytes=sets["fetched"] * SECTOR,
        limits=tuple(sorted(_limits(replay, total), key=lambda limit: -limit.seconds)),
    )


def traffic_of(replay: Replay, classifier: MissClassifier) -> Traffic:
    launch = replay.workload.launch
    flows, causes = summed(replay.tally.instructions), summed(classifier.instructions)
    lines = defaultdict(list)
    for index, instruction in enumerate(launch.instructions):
        lines[instruction.source].append(index)
    by_instruction = [
        _share(flows[index], causes[index], each.text, index, each.source, each.estimated)
        for index, each in enumerate(launch.instructions)
    ]
    by_source_line = [
        _share(
            summed(flows[indices]),
            summed(causes[indices]),
            source or "no line information",
            source=source,
            estimated=any(launch.instructions[index].estimated for index in indices),
        )
        for source, indices in lines.items()
        if any(lines)
    ]
    names = [
        *((each.name, index) for index, each in enumerate(launch.allocations)),
        (OUTSIDE_ALLOCATIONS, -1),
    ]
    by_allocation = [
        _share(flow, cause, *name)
        for flow, cause, name in zip(
            summed(replay.tally.allocations), summed(classifier.allocations), names, strict=True
        )
    ]
    return Traffic(
        **vars(counts_of(replay)),
        causes=Causes(*summed(causes).tolist()),
        by_allocation=_ranked(by_allocation),
        by_instruction=_ranked(by_instruction),
        by_source_line=_ranked(by_source_line),
        set_conflict_bytes=classifier.set_conflicts.sum(axis=0).reshape(replay.hierarchy.slices, -1),
        bank_bytes=replay.banks.bytes,
    )


def _bytes(sectors: Any) -> int:
    return int(np.sum(sectors, dtype=np.int64)) * SECTOR


def _share(
    flow: Any, causes: Any, name: str, index: int = -1, source: str = "", estimated: bool = False
) -> Share:
    columns = ("requested", "l2_reads", "l2_writes", "crossed", "fetched")
    requested, reads, writes, far, dram = (int(flow[column]) * SECTOR for column in columns)
    return Share(
        name, index, source, estimated, requested, reads, writes, far, dram, Causes(*causes.tolist())
    )


def _ranked(shares: list[Share]) -> tuple[Share, ...]:
    used = [share for share in shares if share.requested_bytes]
    return tuple(sorted(used, key=lambda share: (-share.dram_read_bytes, -share.requested_bytes)))


def _limits(replay: Replay, total: Records) -> Iterator[Limit]:
    hierarchy, atlas = replay.hierarchy, replay.hierarchy.atlas
    sms, sets = summed(replay.tally.sms), replay.tally.sets.reshape(hierarchy.slices, -1)
    partitions = hierarchy.l2.partitions

    def busiest(
        name: str, sectors: Numbers, key: schema.Key[float]
    ) -> tuple[str, list[tuple[Any, schema.Key[float]]]]:
        return name.format(sectors.argmax()), [(sectors.max(), key)]

    arriving = np.bincount(hierarchy.sm_partition, sms["far_reads"], partitions)
    arriving += np.bincount(hierarchy.l2.slice_partition, sets["far_writes"].sum(axis=1), partitions)
    parts = [
        (
            "DRAM",
            [
                (total["fetched"], schema.DRAM_READ_BANDWIDTH),
                (total["written_back"], schema.DRAM_WRITE_BANDWIDTH),
            ],
        ),
        ("L2 reads", [(total["l2_reads"], schema.L2_READ_BANDWIDTH)]),
        ("L2 writes", [(total["l2_writes"] + total["l2_atomics"], schema.L2_WRITE_BANDWIDTH)]),
        busiest("L2 slice {}", sets["lookups"].sum(axis=1), schema.LINK_SLICE_BANDWIDTH),
        busiest("the link into partition {}", arriving, schema.LINK_PARTITION_BANDWIDTH),
        busiest(
            "the reads of GPC {}", np.bincount(hierarchy.sm_gpc, sms["l2_reads"]), schema.LINK_GPC_BANDWIDTH
        ),
        busiest("the reads of SM {}", sms["l2_reads"] + sms["merged"], schema.LINK_SM_BANDWIDTH),
    ]
    for part, streams in parts:
        moved = [(_bytes(sectors), atlas.value_or(key, 0.0)) for sectors, key in streams if sectors]
        if moved and all(rate > 0 for _, rate in moved):
            yield Limit(
                part, sum(size for size, _ in moved), sum(size / (1e9 * rate) for size, rate in moved)
            )

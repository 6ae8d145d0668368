"""A small atlas written out by hand, so that tests know what every picture must show."""

from dataclasses import replace
from functools import cache

import numpy as np

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model.finding import inconclusive, inferred, measured
from gematlas.atlas_data.model.hash_maps import slice_hash_maps
from gematlas.atlas_data.model.policy_trials import PolicyTrials
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import KIB, LINE, MIB, PAGE
from tests.support.atlases import CARD

SM_GPC = np.array([1, 1, 0, 0, 1, 1, 0, 0])
SLICE_FBP = np.arange(8) // 2
HASH = SliceHash((0x1100, 0x2400, 0x8800), np.arange(8, dtype=np.int16)[:, None], 17)
LINE_SLICE = HASH.slices(np.arange(0, PAGE, LINE))
UNMEASURED_LINES = slice(1024, 1280)
ATOMIC = 300.0 + 10 * np.arange(8)[:, None] + np.arange(8) + 200 * (SM_GPC[:, None] != SLICE_FBP // 2)
OVERHEAD = 8
COUNTEREXAMPLE = [0, 1, 0, 2, 0]
"""In two ways, its last load hits under LRU and misses under FIFO."""


def array(data, unit="", description="", axes=None):
    data = np.asarray(data)
    return Array(data, axes or tuple("ijk"[: data.ndim]), unit, description)


def arrays(**named):
    return {name: array(data) for name, data in named.items()}


def found(value, unit="", **trust):
    return measured(value, unit, "Timed.", "", **trust)


def _topology():
    findings = {"topology.sms": found(8), "topology.gpcs": found(2)}
    return Record(
        "topology", findings, maps=arrays(sm_tpc=np.arange(8) // 2, sm_gpc=SM_GPC, sm_partition=SM_GPC)
    )


def _slices():
    labels = LINE_SLICE.copy()
    labels[UNMEASURED_LINES] = -1
    maps = arrays(
        line_slice=labels,
        slice_fbp=SLICE_FBP,
        slice_partition=SLICE_FBP // 2,
        slice_latency=ATOMIC,
        load_latency=OVERHEAD + 200.0 + 20 * SM_GPC[:, None] + 2 * SLICE_FBP,
        fbp_mirror=[2, 3, 0, 1],
    )
    return Record("slices", {"l2.slices": found(8), "l2.partition_mask": found(0x8800, "mask")}, maps=maps)


def _latency():
    findings = {
        "l1.latency": found(31.0, "cycles", raw=31 + OVERHEAD, uncertainty=0.25),
        "l2.latency.near": found(215.0, "cycles", raw=215 + OVERHEAD),
        "l2.latency.far": found(431.0, "cycles"),
        "dram.latency.far": inconclusive("too few samples were valid"),
        "link.partition.bandwidth": found(987.0, "GB/s"),
    }
    findings["l1.latency"] = replace(findings["l1.latency"], evidence="hits")
    hits = Array(np.array([[39, 39, 40], [39, 38, 900]]), ("sm", "repeat"), "cycles", "Warm loads")
    sass = {
        "idle": "EXIT ;",
        "timed": "MOV R1, R2 ;\nCS2R R4, SR_CLOCKLO ;\nLDG.E R0, [R2] ;\nCS2R R6, SR_CLOCKLO ;",
    }
    return Record("latency", findings, {"hits": hits}, parameters={"repeats": 3}, sass=sass)


def _footprint():
    sizes = 4 * KIB << np.arange(12)
    maps = {
        "footprints": array(sizes, "B"),
        "latency": array(np.where(sizes <= 64 * KIB, 30.0, 200.0), "cycles", "Load latency"),
        "card_footprints": array(sizes[6:], "B", axes=("coarse",)),
        "card_bandwidth": array([900, 900, np.nan, 300, 300, 300], "GB/s", "Read bandwidth", ("coarse",)),
    }
    findings = {
        "knee.latency.l1": found(64 * KIB, "B"),
        "knee.latency.l2": inconclusive("the curve shows no step"),
        "knee.card_bandwidth.l2": found(512 * KIB, "B"),
    }
    return Record("footprint", findings, maps=maps)


def _slice_hash():
    """Sixteen MiB, of which the last page could not be fixed."""
    keys = np.array([0, 0x100, 0x400, 0x500, 0x800, 0x900, 0xC00, -1])
    assert len(keys) * PAGE == 16 * MIB
    pages = arrays(page_key=keys, page_phase=0 * keys, page_frame=np.arange(8), line_slice=LINE_SLICE)
    finding = inferred(HASH.formula(), "", "Fitted.", "", agreement=0.9995, held_out=2000)
    return Record("slice_hash", {"l2.slice_hash": finding}, maps=slice_hash_maps(HASH) | pages)


def _replacement():
    def cycles(rows):
        return np.array([np.where(policy_named("lru", 2).replay(row), 10, 100) for row in rows])

    fresh, short = np.random.default_rng(0).integers(0, 4, (2, 400)), np.array([COUNTEREXAMPLE])
    timed = fresh, cycles(fresh)
    trials = PolicyTrials(2, 0, 50, *timed, timed[1], *timed, np.array(["fifo"]), short, cycles(short)[None])
    maps = arrays(**{"l2.candidates": ["lru", "fifo"], "l2.agreement": [1.0, 0.9]})
    finding = inferred("lru", "", "Narrowed.", "", agreement=1.0, held_out=800)
    return Record("replacement", {"l2.policy": finding}, trials.evidence("l2"), maps)


def _sets():
    """Slice 3's lines go round five sets, and its eighth line could not be sorted."""
    lines = np.flatnonzero(LINE_SLICE == 3)
    sets = np.arange(len(lines), dtype=np.int16) % 5
    sets[7] = -1
    maps = arrays(line=lines, line_slice=LINE_SLICE[lines], line_set=sets, page_key=[0], page_phase=[0])
    return Record("sets", {"l2.sets": found(5), "l2.ways": found(2)}, maps=maps)


def _l1_index():
    findings = {
        "l1.index_bits": found(40, "bit", agreement=1.0, held_out=50),
        "l1.sets": found(4),
        "l1.slices": found(2),
    }
    return Record("l1_index", findings, maps=arrays(set_masks=[0x1080, 0x100], slice_masks=[0x2200]))


def _constants():
    findings = {
        "const.l0.index_masks": inconclusive("no lap overflows L0"),
        "const.l1.line_bytes": found(64, "B"),
        "const.l1.index_masks": found([0x40, 0x80]),
        "const.gcc.index_masks": inconclusive("no lap overflows GCC"),
    }
    return Record("constants", findings)


@cache
def _records():
    makers = (
        _topology,
        _slices,
        _latency,
        _footprint,
        _slice_hash,
        _sets,
        _replacement,
        _l1_index,
        _constants,
    )
    return {record.probe: record for record in (make() for make in makers)}


def wired(*probes, **card):
    """With only these probes' records, if any are named."""
    records = {name: record for name, record in _records().items() if not probes or name in probes}
    return Atlas(replace(CARD, **card), records)


def changed(atlas, probe, *, findings=None, **maps):
    record = atlas.records[probe]
    return atlas.with_record(
        replace(
            record, findings={**record.findings, **(findings or {})}, maps={**record.maps, **arrays(**maps)}
        )
    )

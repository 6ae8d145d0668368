"""What no card can have. Within these bounds, whatever is built from an atlas has a modest size.

They are far wider than any GPU. Later versions may widen them, but never narrow them. A finding or a map
that no rule names is only ever shown.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import numpy as np

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import GIB, KIB, LINE, MIB, PAGE

_UNITS = 1024
"""SMs, slices or any other part of a card."""
_SETS = 4096
_WAYS = 256
_PAGES = 2048
_LIST = 4096
_MEMORY = 2048 * GIB
_MASK = (1 << 63) - 1
_MAP_ELEMENTS = 1 << 22
_NAME_CHARACTERS = 255
_KINDS = {"whole numbers": "iu", "numbers": "iuf", "text": "U"}


class OutOfBoundsError(ValueError):
    pass


@dataclass(frozen=True)
class _Rule:
    kind: str
    low: float = -math.inf
    high: float = math.inf
    shape: tuple[int, ...] = ()
    """The most elements along each axis."""

    def check(self, name: str, value: Any) -> None:
        data = np.asarray(value)
        if data.ndim != len(self.shape):
            raise OutOfBoundsError(f"{name} has {data.ndim} dimensions, not {len(self.shape)}")
        if any(length > most for length, most in zip(data.shape, self.shape, strict=True)):
            raise OutOfBoundsError(f"{name} has the shape {data.shape}, and the limit is {self.shape}")
        if data.size and data.dtype.kind not in _KINDS[self.kind]:
            raise OutOfBoundsError(f"{name} does not hold {self.kind}")
        if data.dtype.kind in "iuf" and (outside := data[(data < self.low) | (data > self.high)]).size:
            raise OutOfBoundsError(f"{name} holds {outside[0]:,}, outside {self.low:,} to {self.high:,}")


def _whole(low: int, high: int, *shape: int) -> _Rule:
    return _Rule("whole numbers", low, high, shape)


def _real(*shape: int) -> _Rule:
    return _Rule("numbers", -(10**7), 10**7, shape)


def _labels(*shape: int) -> _Rule:
    return _whole(-1, _UNITS - 1, *shape)


# The first pattern that fits a name is its rule.
_CARD = {
    "compute_capability": _whole(0, 255, 2),
    "sms blocks_per_sm": _whole(1, _UNITS),
    "l2_bytes": _whole(LINE, GIB),
    "persisting_l2_bytes": _whole(0, GIB),
    "memory_bytes": _whole(PAGE, _MEMORY),
    "shared_bytes_*": _whole(KIB, 2 * MIB),
    "*_mhz memory_bus_bits": _whole(0, 1 << 20),
    "*_per_sm": _whole(1, 1 << 20),
}
_FINDINGS = {
    "topology.gpc_* l2.fbp_sizes l2.mirror_fbps l2.set_aside.ways": _whole(-1, _UNITS, _UNITS),
    "topology.sms topology.gpcs topology.tpcs l2.slices l2.fbps": _whole(1, _UNITS),
    "l2.partitions l1.slices const.*.per_sm icache.*.per_sm": _whole(1, 16),
    "tlb.levels": _whole(0, 16),
    "tlb.*.entries": _whole(1, 1 << 24),
    "tlb.*.entry_bytes tlb.*.reach": _whole(1, 1 << 56),
    "l?.sets const.*.sets": _whole(1, _SETS),
    "l?.ways const.*.ways": _whole(1, _WAYS),
    "l2.copy.ways l2.dirty.ways l2.evict_last.ways": _whole(0, _WAYS),
    "l?.line_bytes l?.sector_bytes l?.fill_bytes const.*.line_bytes": _whole(1, 64 * KIB),
    "l1.index_bits l2.slice_hash.address_bits": _whole(0, 63),
    "l2.partition_mask": _whole(0, _MASK),
    "l2.slice_hash.masks const.*.index_masks": _whole(0, _MASK, 16),
    "l1.carve_outs l1.data_bytes icache.sizes": _whole(0, 16 * MIB, 64),
    "l2.set_aside.bytes": _whole(0, GIB, _UNITS),
    "l1.default_bytes l1.tag_bytes l1.unified_bytes const.*bytes icache.*bytes": _whole(0, 16 * MIB),
    "l2.bytes": _whole(0, GIB),
    "l?.policy const.*.policy const.*.shared_by icache.*.shared_by": _Rule("text"),
    "const.*.paths": _Rule("text", shape=(16,)),
    "knee.*": _Rule("numbers", 0, 1 << 56),
    "l1.latency shared.latency l2.latency.* dram.latency.* timing.overhead": _real(),
    "const.*latency link.sm_to_sm.latency tlb.*.miss_cycles icache.*.miss_cycles": _real(),
    "l?.bandwidth.* shared.bandwidth.* dram.bandwidth.* link.*.bandwidth": _real(),
}
_MAPS = {
    "topology/sm_* slices/slice_class slices/slice_fbp slices/slice_partition": _labels(_UNITS),
    "slices/fbp_mirror coherence/copy_slice": _labels(_UNITS),
    "slices/*_latency": _real(_UNITS, _UNITS),
    "slices/line_slice slice_hash/line_slice sets/line_slice": _labels(_MAP_ELEMENTS),
    "slice_hash/page_* sets/page_*": _whole(-1, _MASK, _PAGES),
    "slice_hash/table": _labels(_SETS, _SETS),
    "slice_hash/*_masks l1_index/*_masks set_index/local_masks": _whole(0, _MASK, 12),
    "slice_hash/rotation slice_hash/weights slice_hash/shifts": _whole(-_SETS, _SETS, _SETS),
    "sets/line": _whole(0, _PAGES * PAGE // LINE, _MAP_ELEMENTS),
    "sets/line_set": _whole(-1, _SETS - 1, _MAP_ELEMENTS),
    "set_index/*_masks": _whole(0, _MASK, 12, 2),
    "set_index/digit set_index/local": _whole(0, _SETS, 3),
    "set_index/frame_keys": _whole(0, _MASK, 42),
    "set_index/frames": _whole(0, _MEMORY // PAGE, 5),
    "l1_operators/codes l1_operators/effects": _whole(0, 255, 256),
    "footprint/*footprints tlb/*footprints icache/footprints gcc/footprints": _Rule(
        "numbers", 0, 1 << 56, (_LIST,)
    ),
}
_OF_ONE_LENGTH = {
    "topology": ["sm_gpc sm_tpc sm_partition"],
    "slices": ["slice_class slice_fbp slice_partition", "slice_latency load_latency"],
    "slice_hash": ["page_key page_phase"],
    "sets": ["page_key page_phase", "line line_slice line_set"],
    "l1_operators": ["codes effects"],
    "icache": ["footprints instructions"],
}
_TABLES = {"card": _CARD, "finding": _FINDINGS, "map": _MAPS}


def check_atlas(atlas: Atlas) -> None:
    for name, value in vars(atlas.card).items():
        if isinstance(value, str):
            _at_most(len(value), _NAME_CHARACTERS, f"characters in the card's {name}")
        elif rule := _rule("card", name):
            rule.check(f"the card's {name}", value)
    for probe, record in atlas.records.items():
        _check_results(probe, record.findings, record.maps)
    maps = [array.data for record in atlas.records.values() for array in record.maps.values()]
    elements = sum(max(data.size, data.nbytes // 8, *data.shape) for data in maps)
    _at_most(elements, _MAP_ELEMENTS, "elements in its maps")

    def lines(cache: str, slices: int) -> int:
        sets, ways = (atlas.value_or(f"{cache}.{name}", 1) for name in ("sets", "ways"))
        return int(max(slices, atlas.value_or(f"{cache}.slices", 1)) * sets * ways)

    mapped = len(atlas.map("slices", "slice_fbp")) if atlas.has_map("slices", "slice_fbp") else 1
    _at_most(lines("l2", mapped), GIB // LINE, "lines of L2")
    for cache_name in ("l1", "const.l0", "const.l1", "const.gcc"):
        _at_most(lines(cache_name, 1), 2 * MIB // LINE, f"lines of {cache_name}")


def _check_results(probe: str, findings: Mapping[str, Finding], maps: Mapping[str, Array]) -> None:
    for key, finding in findings.items():
        if key.startswith("card."):
            raise OutOfBoundsError(f"{probe} has the finding {key}, which only the driver gives")
        if isinstance(finding.value, list):
            _at_most(len(finding.value), _LIST, f"elements in {key}")
        if finding.conclusive and (rule := _rule("finding", key)):
            rule.check(key, finding.value)
    for name, array in maps.items():
        if rule := _rule("map", f"{probe}/{name}"):
            rule.check(f"the map {name} of {probe}", array.data)
    for names in _OF_ONE_LENGTH.get(probe, ()):
        if len({maps[name].data.shape for name in names.split() if name in maps}) > 1:
            raise OutOfBoundsError(f"the maps {names.replace(' ', ', ')} of {probe} differ in length")
    _check_hashes(probe, {name: array.data for name, array in maps.items()})


def _check_hashes(probe: str, maps: Mapping[str, Any]) -> None:
    """Each XOR doubles the tables that are made from a hash."""
    if probe == "slice_hash" and {"table", "rotation"} <= maps.keys():
        xors = sum(len(data) for name, data in maps.items() if name.endswith("_masks"))
        _at_most(maps["table"].shape[1] << xors, 1 << 23, "cases in the slice hash")
        _at_most(int(abs(maps["rotation"][:1]).sum()), 40, "address bits in a window of the slice hash")
    elif probe == "set_index" and {"set_masks", "digit"} <= maps.keys():
        _at_most(int(maps["digit"][:1].sum()) << len(maps["set_masks"]), _SETS, "sets in the set index")
    elif probe == "l1_index":
        _at_most(sum(len(data) for name, data in maps.items() if name.endswith("_masks")), 14, "XORs for L1")


def _at_most(amount: int, limit: int, things: str) -> None:
    if amount > limit:
        raise OutOfBoundsError(f"it has {amount:,} {things}, and the limit is {limit:,}")


@cache
def _rule(table: str, name: str) -> _Rule | None:
    for patterns, rule in _TABLES[table].items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return rule
    return None

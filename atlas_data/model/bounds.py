"""Checks an atlas against the schema's ranges and against limits on combinations of values.

Within these bounds, whatever is built from an atlas has a modest size. A finding or map that the schema does
not declare is only ever shown, so it is limited in size alone.
"""

from collections.abc import Mapping
from typing import Any

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.model.schema.domains import (
    MAX_LIST_LENGTH,
    MAX_MAP_ELEMENTS,
    MAX_SETS,
    MAX_UNITS,
    Domain,
    whole,
    wholes,
)
from gematlas.atlas_data.model.schema.domains import OutOfBoundsError as OutOfBoundsError
from gematlas.atlas_data.util.units import GIB, LINE, MIB

MAX_NAME_CHARACTERS = 255
MAX_L2_LINES = GIB // LINE
MAX_SMALL_CACHE_LINES = 2 * MIB // LINE
# Each XOR doubles the look-up tables that are built from a hash.
MAX_SLICE_HASH_CASES = 1 << 23
MAX_L1_XORS = 14
MAX_WINDOW_BITS = 40

_CARD_FIELDS: Mapping[str, Domain[Any]] = {
    "compute_capability": wholes(0, 255, 2),
    "sms": schema.SMS.domain,
    "l2_bytes": schema.CARD_L2_BYTES.domain,
    "memory_bytes": schema.CARD_MEMORY_BYTES.domain,
    "memory_bus_bits": schema.CARD_MEMORY_BUS.domain,
    "sm_clock_mhz": schema.CARD_SM_CLOCK.domain,
    "memory_clock_mhz": schema.CARD_MEMORY_CLOCK.domain,
    "shared_bytes_per_sm": schema.CARD_SHARED_BYTES.domain,
    "shared_bytes_per_block": schema.CARD_SHARED_BYTES.domain,
    "registers_per_sm": whole(1, 1 << 20),
    "threads_per_sm": whole(1, 1 << 20),
    "blocks_per_sm": whole(1, MAX_UNITS),
    "persisting_l2_bytes": whole(0, GIB),
}
_MAPS_OF_EQUAL_SHAPE = (
    (schema.SM_GPC, schema.SM_TPC, schema.SM_PARTITION),
    (schema.SLICE_CLASS, schema.SLICE_FBP, schema.SLICE_PARTITION),
    (schema.SLICE_LATENCY, schema.LOAD_LATENCY),
    (schema.HASH_PAGE_KEY, schema.HASH_PAGE_PHASE),
    (schema.SETS_PAGE_KEY, schema.SETS_PAGE_PHASE),
    (schema.SETS_LINE, schema.SETS_LINE_SLICE, schema.SETS_LINE_SET),
    (schema.DRAM_LINE, schema.DRAM_LINE_FRAME, schema.DRAM_LINE_SLICE, schema.DRAM_LINE_BANK),
    (schema.L1_OPERATOR_CODES, schema.L1_OPERATOR_EFFECTS),
    (schema.ICACHE_FOOTPRINTS, schema.ICACHE_CURVE),
)


def check_atlas(atlas: Atlas) -> None:
    """Raises OutOfBoundsError if the atlas describes something that no card can be."""
    for name, value in vars(atlas.card).items():
        if isinstance(value, str):
            _check_limit(len(value), MAX_NAME_CHARACTERS, f"characters in the card's {name}")
        elif name in _CARD_FIELDS:
            _CARD_FIELDS[name].check(f"the card's {name}", value)
    for record in atlas.records.values():
        _check_findings(record)
        _check_maps(record)
        _check_hashes(record)
    maps = [array.data for record in atlas.records.values() for array in record.maps.values()]
    elements = sum(max(data.size, data.nbytes // 8, *data.shape) for data in maps)
    _check_limit(elements, MAX_MAP_ELEMENTS, "elements in its maps")
    _check_capacities(atlas)


def _check_findings(record: Record) -> None:
    for name, finding in record.findings.items():
        if name.startswith("card."):
            raise OutOfBoundsError(f"{record.probe} has the finding {name}, which only the driver gives")
        if isinstance(finding.value, list):
            _check_limit(len(finding.value), MAX_LIST_LENGTH, f"elements in {name}")
        if finding.conclusive and (key := schema.find_key(name)):
            key.domain.check(name, finding.value)


def _check_maps(record: Record) -> None:
    probe, maps = record.probe, record.maps
    for name, array in maps.items():
        if key := schema.find_map(probe, name):
            key.domain.check(f"the map {name} of {probe}", array.data)
    for keys in _MAPS_OF_EQUAL_SHAPE:
        if keys[0].probe == probe and len({maps[key].data.shape for key in keys if key in maps}) > 1:
            raise OutOfBoundsError(f"the maps {', '.join(keys)} of {probe} differ in length")


def _check_hashes(record: Record) -> None:
    maps = {name: array.data for name, array in record.maps.items()}

    def has(*keys: schema.MapKey) -> bool:
        return all(key.probe == record.probe and key in maps for key in keys)

    def xors(*keys: schema.MapKey) -> int:
        return sum(len(maps[key]) for key in keys if has(key))

    if has(schema.HASH_TABLE, schema.HASH_ROTATION):
        bits = xors(schema.HASH_ROW_MASKS, schema.HASH_TERM_MASKS, schema.HASH_SHIFT_MASKS)
        _check_limit(
            maps[schema.HASH_TABLE].shape[1] << bits, MAX_SLICE_HASH_CASES, "cases in the slice hash"
        )
        window_bits = int(abs(maps[schema.HASH_ROTATION][:1]).sum())
        _check_limit(window_bits, MAX_WINDOW_BITS, "address bits in a window of the slice hash")
    if has(schema.INDEX_SET_MASKS, schema.INDEX_DIGIT):
        modulus = int(maps[schema.INDEX_DIGIT][:1].sum())
        _check_limit(modulus << xors(schema.INDEX_SET_MASKS), MAX_SETS, "sets in the set index")
    _check_limit(xors(schema.L1_SET_MASKS, schema.L1_SLICE_MASKS), MAX_L1_XORS, "XORs for L1")


def _check_capacities(atlas: Atlas) -> None:
    for name, cache in atlas.caches.items():
        slices, limit = cache.slices or 1, MAX_SMALL_CACHE_LINES
        if cache.keys is schema.L2_CACHE:
            mapped = len(atlas.map(schema.SLICE_FBP)) if atlas.has_map(schema.SLICE_FBP) else 1
            name, slices, limit = cache.label, max(slices, mapped), MAX_L2_LINES
        _check_limit(slices * (cache.sets or 1) * (cache.ways or 1), limit, f"lines of {name}")


def _check_limit(amount: int, limit: int, things: str) -> None:
    if amount > limit:
        raise OutOfBoundsError(f"it has {amount:,} {things}, and the limit is {limit:,}")

"""The parameters of the part `banks`: DRAM's geometry, row timing and refresh."""

from gematlas.atlas_data.accel_sim.export.bench_costs import SLOWEST_READ
from gematlas.atlas_data.accel_sim.export.clocks import Channels
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section, Source
from gematlas.atlas_data.accel_sim.export.plugin import hashes, values
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.dram import bank_function
from gematlas.atlas_data.util.units import KIB

_BUS_BITS_PER_BANK = 2
"""An HBM3 pseudo-channel of 32 bits has 16 banks in each rank."""
_ROW_CYCLE_NS = 45
"""A typical tRC, the time from one activation of a bank to the next."""
_REFRESH_INTERVAL_NS = 1950
"""Half of HBM's usual tREFI of 3.9 microseconds, which is about what the probe finds on an H200."""
_REFRESH = (schema.DRAM_REFRESH_PERIOD, schema.DRAM_REFRESH_LENGTH)


def banks(facts: Facts) -> Section:
    section = Section("Part banks")
    for set_parameters in (_set_mapping, _set_row_timing, _set_refresh):
        set_parameters(section, facts)
    return section


def _set_mapping(section: Section, facts: Facts) -> None:
    function, slice_hash = bank_function(facts.atlas), facts.atlas.l2.hash
    if function and slice_hash and function.row_shift is not None:
        key = schema.DRAM_BANK_FUNCTION
        hashes.set_slice_hash(section, facts, "banks.slice_hash", slice_hash)
        hashes.set_local_index(section, "banks", "bank", function.index, Source(facts.origin(key), key))
        section.set("banks.row_shift", function.row_shift, facts.cite(schema.DRAM_ROW_BYTES))
        return
    section.limits.append("which bank and row an address has is not known, and a made-up mapping stands in.")
    channels = Channels.of(facts)
    if facts.knows(schema.DRAM_BANKS):
        count = facts.count(schema.DRAM_BANKS) * channels.slices_each
        section.set("banks.per_channel", count, facts.cite(schema.DRAM_BANKS))
    else:
        count = round(facts.number(schema.CARD_MEMORY_BUS) / _BUS_BITS_PER_BANK / channels.count)
        each = facts.fallback(f"a bank for every {_BUS_BITS_PER_BANK} bits", schema.DRAM_BANKS)
        section.set("banks.per_channel", max(count, 1), each, facts.cite(schema.CARD_MEMORY_BUS))
    key_of_size = schema.DRAM_ROW_BYTES
    source = facts.cite(key_of_size) if facts.knows(key_of_size) else facts.fallback("as in HBM", key_of_size)
    section.set("banks.row_bytes", facts.atlas.value_or(key_of_size, KIB), source)


def _set_row_timing(section: Section, facts: Facts) -> None:
    """Sets how long the second of two loads waits if they need two rows of one bank."""
    if facts.knows(key := schema.DRAM_ROW_CONFLICT):
        section.set("banks.row_cycles", values.cycles(facts.number(key)), facts.cite(key))
    else:
        source = facts.fallback(f"{_ROW_CYCLE_NS} ns from one row to the next", key)
        section.set("banks.row_cycles", _cycles(facts, _ROW_CYCLE_NS), source)


def _set_refresh(section: Section, facts: Facts) -> None:
    if facts.knows(*_REFRESH):
        for name, key in zip(("refresh_period", "refresh_cycles"), _REFRESH, strict=True):
            sources = facts.cite(key), facts.cite(schema.CARD_SM_CLOCK)
            section.set(f"banks.{name}", _cycles(facts, facts.number(key)), *sources)
        return
    values.require(facts, *SLOWEST_READ.keys)
    period = _cycles(facts, _REFRESH_INTERVAL_NS)
    section.set("banks.refresh_period", period, facts.fallback(f"every {_REFRESH_INTERVAL_NS} ns", *_REFRESH))
    length = values.cycles(min(SLOWEST_READ.cycles(facts), period / 2))
    section.set("banks.refresh_cycles", length, facts.cite(*SLOWEST_READ.keys))


def _cycles(facts: Facts, nanoseconds: float) -> int:
    return round(nanoseconds * facts.number(schema.CARD_SM_CLOCK) / 1000)

"""The parameters of the part `banks`: DRAM's geometry, row timing and refresh."""

from gematlas.atlas_data.accel_sim.export.bench_costs import SLOWEST_READ
from gematlas.atlas_data.accel_sim.export.clocks import Channels
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section, assumed
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import KIB

_BUS_BITS_PER_BANK = 2
"""An HBM3 pseudo-channel of 32 bits has 16 banks in each rank."""
_ROW_CYCLE_NS = 45
"""A typical tRC, the time from one activation of a bank to the next."""
_REFRESH_INTERVAL_NS = 1950
"""Half of HBM's usual tREFI of 3.9 microseconds, as clock stamps on an H100 suggest."""


def banks(facts: Facts) -> Section:
    section = Section("Part banks")
    values.require(facts, *SLOWEST_READ.keys)
    for set_parameters in (_set_geometry, _set_row_timing, _set_refresh):
        set_parameters(section, facts)
    return section


def _set_geometry(section: Section, facts: Facts) -> None:
    count = facts.number(schema.CARD_MEMORY_BUS) / _BUS_BITS_PER_BANK / Channels.of(facts).count
    each = assumed(f"a bank for every {_BUS_BITS_PER_BANK} bits")
    section.set("banks.per_channel", max(round(count), 1), each, facts.cite(schema.CARD_MEMORY_BUS))
    section.assume("banks.row_bytes", KIB, "as in HBM")


def _set_row_timing(section: Section, facts: Facts) -> None:
    reason = f"{_ROW_CYCLE_NS} ns from one row to the next"
    section.assume("banks.row_cycles", _cycles(facts, _ROW_CYCLE_NS), reason)


def _set_refresh(section: Section, facts: Facts) -> None:
    period = _cycles(facts, _REFRESH_INTERVAL_NS)
    section.assume("banks.refresh_period", period, f"each bank every {_REFRESH_INTERVAL_NS} ns")
    length = values.cycles(min(SLOWEST_READ.cycles(facts), period / 2))
    section.set("banks.refresh_cycles", length, facts.cite(*SLOWEST_READ.keys))


def _cycles(facts: Facts, nanoseconds: float) -> int:
    return round(nanoseconds * facts.number(schema.CARD_SM_CLOCK) / 1000)

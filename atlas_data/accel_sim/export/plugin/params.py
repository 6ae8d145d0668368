"""Gathers the plug-in's parameters, for each part whose findings the atlas has."""

from collections.abc import Collection
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.export.clocks import Channels
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section, driver
from gematlas.atlas_data.accel_sim.export.plugin import core, dram, hashes, sm_parts, timing
from gematlas.atlas_data.accel_sim.export.plugin.values import MissingFindingError
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import PAGE

PARAMS_FILE = "gematlas.params"
# The hooks use the simulator's private members. Its child processes load the plug-in too and have none of its
# symbols, so those are bound only when called.
COMPILER_FLAGS = ("-O2", "-fPIC", "-shared", "-fno-access-control", "-Wl,-z,lazy")
PARTS = {
    "core": core.core,
    "banks": dram.banks,
    "l1": sm_parts.l1,
    "slice_hash": hashes.slice_hash,
    "l2_sets": hashes.l2_sets,
    "constants": sm_parts.constants,
    "partitions": timing.partitions,
}


class Params(NamedTuple):
    sections: list[Section]
    parts: dict[str, Section]
    omitted: dict[str, str]
    """The parts that are left out, and why."""


def params(facts: Facts, wanted: Collection[str] = PARTS) -> Params:
    found, omitted = {}, {}
    for name in (name for name in PARTS if name in wanted):
        try:
            found[name] = PARTS[name](facts)
        except MissingFindingError as error:
            omitted[name] = str(error)
    card, channels = Section("The card"), Channels.of(facts)
    card.assume("format", 1, "of this file")
    card.assume("parts", " ".join(found) or "none", "all that the atlas has; take one out to switch it off")
    card.set("card.sms", facts.sms, facts.cite(schema.SMS) if facts.knows(schema.SMS) else driver("SMs"))
    card.set("card.slices", channels.slices, channels.source)
    card.set("card.frames", max(facts.card.memory_bytes // PAGE, 1), facts.cite(schema.CARD_MEMORY_BYTES))
    card.assume(
        "card.page_frames",
        "",
        "no pairs of address and frame: a page's frame is its number modulo the frames",
    )
    return Params([card, timing.fabric(facts), *found.values()], found, omitted)

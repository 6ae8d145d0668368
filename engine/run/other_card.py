"""Takes an atlas to another card of its model.

Two such cards share their caches' geometry and rules, but not which SMs and slices were fused off. So the new
card's layout is probed afresh, and only what the atlas says of the design is carried over.
"""

from dataclasses import replace

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.card import Card
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.runner import run_probe

_LAYOUT = ("topology", "slices", "slice_hash")
_PLACEMENT = ("slice_hash", "sets", "set_index", "copy_sets")
"""These probes say where addresses live, in one card's numbering of slices."""


def is_own_card(atlas: Atlas, card: Card) -> bool:
    """An atlas's twin counts as its card."""
    return card.identity.removeprefix("twin-") == atlas.card.identity.removeprefix("twin-")


def placement_findings(atlas: Atlas) -> set[str]:
    return {key for probe in _PLACEMENT if probe in atlas.records for key in atlas.records[probe].findings}


def transplant(context: ProbeContext) -> None:
    """Replaces the layout in the context's atlas by that of its device."""
    foreign, context.atlas = context.atlas, Atlas(context.device.card)
    for probe in (PROBES[name] for name in _LAYOUT if name in foreign.records):
        stored = foreign.records[probe.name].parameters
        settings = probe.configure(
            {p.name: int(stored[p.name]) for p in probe.parameters if p.name in stored}
        )
        context.atlas = context.atlas.with_record(run_probe(context, probe, settings, 0, lambda event: None))
    for name, record in foreign.records.items():
        if name not in _LAYOUT + _PLACEMENT and foreign.is_current(name):
            maps = {key: array for key, array in record.maps.items() if "slice" not in array.axes}
            context.atlas = context.atlas.with_record(replace(record, maps=maps, inputs={}))

"""Adapts an atlas to another card of the same model.

Two such cards have the same cache geometry and rules, but different SMs and slices are fused off. So the
layout of the new card is probed again, and only the findings about the design are carried over.
"""

from dataclasses import replace

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.card import Card
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.runner import run_probe


def is_own_card(atlas: Atlas, card: Card) -> bool:
    """Tells whether the atlas was probed from this card. An atlas's twin counts as its card."""
    return card.identity.removeprefix("twin-") == atlas.card.identity.removeprefix("twin-")


def placement_findings(atlas: Atlas) -> set[str]:
    """Returns the findings that map addresses to the slices and sets of the probed card alone."""
    placing = [name for name, probe in PROBES.items() if probe.finds_placement and name in atlas.records]
    return {key for name in placing for key in atlas.records[name].findings}


def transplant(context: ProbeContext) -> None:
    """Replaces the layout in the context's atlas by that of the context's device."""
    foreign, context.atlas = context.atlas, Atlas(context.device.card)
    for name, probe in PROBES.items():
        if probe.finds_layout and name in foreign.records:
            settings = probe.configure_as_stored(foreign.records[name].parameters)
            record = run_probe(context, probe, settings, 0, lambda event: None)
            context.atlas = context.atlas.with_record(record)
    card_specific = {name for name, probe in PROBES.items() if probe.finds_layout or probe.finds_placement}
    for name, record in foreign.records.items():
        if name not in card_specific and foreign.is_current(name):
            maps = {key: array for key, array in record.maps.items() if "slice" not in array.axes}
            context.atlas = context.atlas.with_record(replace(record, maps=maps, inputs={}))

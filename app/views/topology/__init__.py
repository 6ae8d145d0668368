"""How the card is wired: its GPCs and SMs, the partitions' crossbars, its FBPs and L2 slices, and DRAM."""

from functools import partial

from PySide6.QtGui import QColor

from gematlas.app.support.formatting import format_value
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.diagram import present_fitted
from gematlas.app.views.figure import Figure
from gematlas.app.views.selection import Unit, offer_units, selected_place
from gematlas.app.views.topology.sheet import Sheet
from gematlas.app.views.topology.tint import Tint
from gematlas.app.views.topology.wiring import Wiring
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model import schema

_MIN_WIDTH = 860


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    wiring, place = Wiring.of(atlas), selected_place(atlas, choices)
    unit = Unit()
    if atlas.has_map(schema.SLICE_LATENCY):
        sms, slices = atlas.map(schema.SLICE_LATENCY).shape
        unit = offer_units(choices, "Colour by latency from", "nothing", sm=sms, slice=slices)
    else:
        choices.value("unit")
    tint = Tint.of(atlas, unit) if unit.kind else None
    figure.heading("topology")
    figure.lead(_summary(atlas, wiring))
    if tint:
        tint.add_legend(figure)
    if place:
        figure.note(f"{place}.{' Its slice is outlined.' * (place.l2['slice'] >= 0)}", strong=True)
    if (wiring.sms.partition < 0).any():
        figure.legend(Swatches([("partition not measured", [QColor(figure.theme.unknown)])]))
    _explain(atlas, figure, wiring)
    outlined = place.l2["slice"] if place else -1
    present_fitted(figure, partial(Sheet.draw, wiring=wiring, tint=tint, outlined=outlined), _MIN_WIDTH)


def _summary(atlas: Atlas, wiring: Wiring) -> str:
    def counted(key: schema.Key[int], name: str) -> str:
        return f" in {atlas.value(key)} {name}" if atlas.knows(key) else ""

    summary = f"{len(wiring.sms.gpc)} SMs{counted(schema.GPCS, 'GPCs')}"
    if wiring.slices is None:
        return f"This card has {summary}."
    summary += f" reach {len(wiring.slices.fbp)} L2 slices in {len(wiring.slices.fbp_partition)} FBPs"
    if (partitions := len(set(wiring.slices.partition.tolist()))) > 1:
        summary += f" through {partitions} partitions"
    if atlas.knows(schema.L2_LATENCY_NEAR, schema.L2_LATENCY_FAR):
        near, far = (
            format_value(atlas.findings[key]) for key in (schema.L2_LATENCY_NEAR, schema.L2_LATENCY_FAR)
        )
        summary += f", where a near L2 hit takes {near} and a far one {far}"
    return f"{summary}."


def _explain(atlas: Atlas, figure: Figure, wiring: Wiring) -> None:
    pairing = "SMs in one column share a TPC." if wiring.knows_tpcs else "Which SMs share a TPC is not known."
    figure.note(f"A cell is an SM or an L2 slice. {pairing}")
    if wiring.has_vacancies:
        figure.note(
            "A dotted outline is a TPC or slice that is missing, compared with the largest GPC or FBP."
        )
    if wiring.slices is None:
        figure.lacks(schema.SLICE_FBP.probe, "The L2 slices have not been measured.")
    elif wiring.detours is not None and not figure.narrow:
        rates = " The GB/s are the L2 read bandwidth of that GPC alone."
        figure.note(
            "The cycles on a link are the latency of near L2 hits through it, relative to the mean."
            + rates * atlas.knows(schema.LINK_GPC_BANDWIDTH)
        )
    if wiring.mirrors:
        figure.note("Dashed lines join mirror FBPs, each of which holds the copies of the other's lines.")
    figures = {
        schema.L1_LATENCY.probe: "latencies",
        schema.L2_READ_BANDWIDTH.probe: "bandwidths",
        schema.LINK_GPC_BANDWIDTH.probe: "rates of the links",
    }
    for probe, what in figures.items():
        if not atlas.is_current(probe):
            figure.lacks(probe, f"The {what} have not been measured.")
    figure.hint("Click an SM or a slice to colour the rest by its latency from there. Esc clears it.")

"""The first page: what the card is made of, and the size, geometry and speed of each level."""

from functools import partial

from PySide6.QtWidgets import QFrame, QTableView, QVBoxLayout, QWidget

from gematlas.app.support.formatting import NO_VALUE, format_share
from gematlas.app.window.findings.level_table import LevelTable
from gematlas.app.window.findings.levels import (
    CACHE_HEADINGS,
    TLB_HEADINGS,
    Link,
    cache_levels,
    missing_probes,
    tlb_levels,
)
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.widgets.layouts import NO_ATLAS, AtlasPage, fill_card, row, scrolling_column, styled
from gematlas.app.window.widgets.plain import Label, link_button, primary_button
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.formats.as_csv import Table, findings_table
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.conditions import cautions_of
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.units import format_bytes

MAX_WIDTH = 1400
MAX_CAUTIONS = 4
"""More than these would push the table off a laptop's screen. Findings lists each probe's conditions."""


class Tile(QFrame):
    """One headline figure, with a line of detail and a link to its view."""

    def __init__(self, link: str) -> None:
        super().__init__()
        self.figure, self.detail, self.link = styled("", "figure"), styled("", "note"), link_button(link)
        fill_card(self, self.figure, self.detail, self.link)

    def show_text(self, figure: str, detail: str) -> None:
        self.figure.setText(figure)
        self.detail.setText(detail)


def _counts(atlas: Atlas, nouns: dict[schema.Key[int], str]) -> str:
    known = [(atlas.value(key), noun) for key, noun in nouns.items() if atlas.knows(key)]
    return ", ".join(f"{count} {noun}{'s' * (count != 1)}" for count, noun in known) or "Not probed yet"


def _hash_summary(atlas: Atlas) -> tuple[str, str]:
    finding = atlas.findings.get(schema.L2_SLICE_HASH)
    if finding is None or not finding.conclusive:
        return f"Slice hash {NO_VALUE}", "Inconclusive" if finding else "Not probed yet"
    if finding.agreement is None:
        return "Slice hash", f"{finding.status.value.capitalize()}, and not tested on a card"
    tested = f" of {finding.held_out:,}" if finding.held_out else " of"
    return "Slice hash found", f"Predicts {format_share(finding.agreement)}{tested} held-out lines"


class OverviewPage(AtlasPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(context)
        self.title, self.subtitle, self.cautions = styled("", "title"), Label(), Label()
        self.tiles = {
            "topology": Tile("Topology"),
            "slices": Tile("Slice map"),
            "curves": Tile("Latency curves"),
            "hashes": Tile("Hash inspector"),
        }
        self.caches = LevelTable("Levels of the hierarchy", CACHE_HEADINGS, link_count=2)
        self.tlbs = LevelTable("TLBs", TLB_HEADINGS, link_count=1)
        self.measure = primary_button("Measure what is missing")
        self.probe = primary_button("Probe a card")
        self._content = QWidget()
        hint = (
            "Click a value for its method and evidence. Sets are per slice, bandwidth is for reads, "
            "and L1's size is that of a kernel without shared memory."
        )

        content = QVBoxLayout(self._content)
        content.setContentsMargins(0, 0, 0, 0)
        content.setSpacing(10)
        tiles = row()
        for name, tile in self.tiles.items():
            tiles.addWidget(tile, 1)
            tile.link.clicked.connect(partial(self._follow, Link("", name)))
        content.addLayout(tiles)
        for widget in (self.caches, styled(hint, "note"), self.tlbs):
            content.addWidget(widget)
        heading = QVBoxLayout()
        heading.setSpacing(2)
        heading.addWidget(self.title)
        heading.addWidget(self.subtitle)
        top = row(heading, self.measure, self.probe)
        top.setStretch(0, 1)
        column = scrolling_column(self, MAX_WIDTH)
        column.addLayout(top)
        column.addWidget(self.cautions)
        column.addWidget(self._content)
        column.addStretch()

        for table in (self.caches, self.tlbs):
            table.finding_chosen.connect(self._show_finding)
            table.link_chosen.connect(self._follow)
        self.measure.clicked.connect(self._measure_missing)
        self.probe.clicked.connect(partial(self._follow, Link("", "probe")))
        context.job.changed.connect(self._enable)

    def refresh(self) -> None:
        atlas = self.context.library.atlas
        self._content.setVisible(atlas is not None)
        self.probe.setVisible(atlas is None)
        self.measure.setVisible(bool(atlas and not atlas.card.hypothetical and missing_probes(atlas)))
        self._enable()
        self.title.setText(atlas.card.title if atlas else "GemAtlas")
        cautions = cautions_of(atlas)[:MAX_CAUTIONS] if atlas else []
        self.cautions.say("\n".join(map(one_line, cautions)), warning=True)
        if atlas is None:
            self.subtitle.say(NO_ATLAS)
            return
        self._show_headlines(atlas)
        self.caches.show_levels(atlas, cache_levels(atlas))
        self.tlbs.show_levels(atlas, tlb_levels(atlas))
        self.tlbs.setVisible(bool(self.tlbs.levels))

    def as_table(self, focused: QTableView | None) -> Table | None:
        """Returns the findings behind both tables, unrounded."""
        atlas = self.context.library.atlas
        entries = [
            entry for table in (self.caches, self.tlbs) for level in table.levels for entry in level.entries
        ]
        if atlas is None:
            return None
        return findings_table(atlas, [entry for entry in entries if entry in atlas.findings])

    def _show_headlines(self, atlas: Atlas) -> None:
        card, findings = atlas.card, atlas.findings.values()
        undecided = sum(not finding.conclusive for finding in findings)
        capability = atlas.value(schema.CARD_COMPUTE_CAPABILITY)
        self.subtitle.say(
            f"Compute capability {capability}, SM clock {card.sm_clock_mhz} MHz. "
            f"{len(findings)} findings" + f", {undecided} of them inconclusive" * bool(undecided) + "."
        )
        l2_parts = {schema.L2_PARTITIONS: "partition", schema.L2_FBPS: "FBP", schema.L2_SLICES: "slice"}
        self.tiles["topology"].show_text(
            f"{atlas.value_or(schema.SMS, card.sms)} SMs",
            _counts(atlas, {schema.GPCS: "GPC", schema.TPCS: "TPC"}),
        )
        l2_bytes = atlas.value_or(schema.L2_BYTES, card.l2_bytes)
        self.tiles["slices"].show_text(f"{format_bytes(l2_bytes)} of L2", _counts(atlas, l2_parts))
        self.tiles["curves"].show_text(
            f"{format_bytes(card.memory_bytes)} of DRAM",
            f"{card.memory_bus_bits}-bit bus at {card.memory_clock_mhz} MHz",
        )
        self.tiles["hashes"].show_text(*_hash_summary(atlas))

    def _enable(self) -> None:
        self.measure.setEnabled(not self.context.job.running)

    def _measure_missing(self) -> None:
        if atlas := self.context.library.atlas:
            self.context.probe_requested.emit(" ".join(missing_probes(atlas)))

    def _show_finding(self, key: str) -> None:
        self.context.show_page("findings", values={"finding": key})

    def _follow(self, link: Link) -> None:
        self.context.show_page(link.page, *link.words)

"""The sections of the sidebar and their pages. A new page is registered in `SECTIONS`."""

import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from PySide6.QtWidgets import QWidget

from gematlas.app.views.names import VIEWS
from gematlas.app.window.shell.view_lookup import as_view
from gematlas.app.window.state.context import WindowContext


@dataclass(frozen=True)
class PageEntry:
    name: str
    title: str
    summary: str
    widget: str = ""
    """The page's class, as `module:Class` under app.window. Its constructor takes a `WindowContext`.

    It is imported when the page is first shown. If it is empty, the page is the view of the same name.
    """


@dataclass(frozen=True)
class Section:
    title: str
    icon: str
    summary: str
    pages: tuple[PageEntry, ...]


def _views(*groups: str) -> tuple[PageEntry, ...]:
    return tuple(
        PageEntry(view.name, view.title, view.summary)
        for group in groups
        for view in VIEWS.values()
        if view.tab and view.group == group
    )


SECTIONS = (
    Section(
        "Overview",
        "overview",
        "What is known about this card",
        (
            PageEntry(
                "overview", "Summary", "Every level of the hierarchy", "findings.overview:OverviewPage"
            ),
            PageEntry("findings", "Findings", "Every finding and its evidence", "findings.page:FindingsPage"),
        ),
    ),
    Section(
        "Probe",
        "probe",
        "Measure a card",
        (PageEntry("probe", "Probe a card", "Measure a card into an atlas", "probing.page:ProbePage"),),
    ),
    Section("Hierarchy", "hierarchy", "Wiring, latencies and replacement", _views("Chip", "Replacement")),
    Section("Hashes", "hashes", "Which slice and set an address goes to", _views("Address mapping")),
    Section(
        "Kernels",
        "kernels",
        "A kernel's memory traffic, its causes, and what to change",
        (
            PageEntry("trace", "Trace", "The kernels of a real program", "kernels.trace_page:TracePage"),
            PageEntry(
                "pattern", "Pattern", "A kernel that is not written yet", "kernels.pattern_page:PatternPage"
            ),
            PageEntry("layout", "Tensor layout", VIEWS["layout"].summary, "kernels.layout_page:LayoutPage"),
        ),
    ),
    Section(
        "Compare",
        "compare",
        "Compare with another card or a hypothetical one",
        (
            PageEntry("compare", "Compare", "What differs between two cards", "compare.page:ComparePage"),
            PageEntry("what-if", "What if", "Make a hypothetical card", "compare.what_if:WhatIfPage"),
        ),
    ),
    Section(
        "Hand over",
        "hand-over",
        "Take the atlas to a simulator, a script or a colleague",
        (
            PageEntry(
                "hand-over",
                "Hand over",
                "Everything that a colleague needs to simulate this card",
                "simulator.hand_over_page:HandOverPage",
            ),
            PageEntry("export", "Export", "One format, with a preview", "simulator.export_page:ExportPage"),
            PageEntry(
                "check",
                "Check a config",
                "The problems of an Accel-Sim config",
                "simulator.check_page:CheckPage",
            ),
            PageEntry(
                "accuracy",
                VIEWS["accuracy"].title,
                VIEWS["accuracy"].summary,
                "simulator.accuracy_page:AccuracyPage",
            ),
        ),
    ),
)
ENTRIES = {entry.name: entry for section in SECTIONS for entry in section.pages}
SECTION_OF = {entry.name: section for section in SECTIONS for entry in section.pages}


class Pages(Mapping[str, QWidget]):
    """The pages by name. Each is built when it is first asked for."""

    def __init__(self, context: WindowContext, parent: QWidget) -> None:
        self.built: dict[str, QWidget] = {}
        self._context, self._parent = context, parent

    def __getitem__(self, name: str) -> QWidget:
        if name not in self.built:
            entry, context = ENTRIES[name], self._context
            page: QWidget
            if entry.widget:
                page = pkgutil.resolve_name(f"gematlas.app.window.{entry.widget}")(context)
            else:
                from gematlas.app.window.views.pages import make_view_page

                page = make_view_page(VIEWS[name], context.library, context.devices)
            if (view := as_view(page)) is not None:
                context.connect_view(view)
            page.setParent(self._parent)
            self.built[name] = page
        return self.built[name]

    def __iter__(self) -> Iterator[str]:
        return iter(ENTRIES)

    def __len__(self) -> int:
        return len(ENTRIES)

"""The evidence for one finding: its method, its raw data and the SASS that ran."""

from html import escape

from PySide6.QtWidgets import QSizePolicy, QTableView, QTabWidget, QTextBrowser, QVBoxLayout, QWidget

from gematlas.app.support.formatting import format_quantity, format_share, format_value
from gematlas.app.support.plain_words import in_words, plain_message, probe_title
from gematlas.app.views.names import VIEWS
from gematlas.app.views.reading import record_of
from gematlas.app.window.findings.array_model import ArrayModel
from gematlas.app.window.findings.sass import SassPane
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.views.view_page import ViewPage
from gematlas.app.window.widgets.layouts import styled
from gematlas.app.window.widgets.plain import Label, narrow_list
from gematlas.atlas_data import Atlas, AtlasError
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_equations import set_equations, slice_equations
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.text import one_line


def _describe_evidence(atlas: Atlas, path: str) -> str:
    try:
        array = atlas.evidence(path)
    except AtlasError:
        return ""
    shape, axes = " × ".join(map(str, array.data.shape)), " × ".join(map(in_words, array.axes))
    return f"{array.description.rstrip('.')} ({f'{axes}: {shape}' if shape else 'one value'})"


def _equations(atlas: Atlas, key: str) -> str:
    """Returns a hash's complete equations, because its stored value is only a summary."""
    if key not in (schema.L2_SLICE_HASH, schema.L2_SET_INDEX) or not atlas.knows(key):
        return ""
    equations = slice_equations(atlas) if key == schema.L2_SLICE_HASH else set_equations(atlas)
    return "\n".join(equations.text()) if equations else ""


def _facts(atlas: Atlas, key: str) -> dict[str, str]:
    """Returns all that is stored about a finding, as text under plain headings."""
    finding, record = atlas.findings[key], record_of(atlas, key)
    value = format_value(finding)
    has_exact_size = finding.unit == "B" and isinstance(finding.value, int) and f"{finding.value} B" != value
    exact_size, equations = f" ({finding.value:,} bytes)" if has_exact_size else "", _equations(atlas, key)
    facts = {
        "Value": "" if equations or not finding.conclusive else value + exact_size,
        "Equations": equations,
        "Status": finding.status.value + ", on a simulated card" * atlas.card.simulated,
        "Reason": plain_message(finding.reason),
        "Method": plain_message(finding.method),
    }
    if finding.uncertainty is not None:
        facts["Uncertainty"] = f"± {format_quantity(float(f'{finding.uncertainty:.2g}'), finding.unit)}"
    if finding.agreement is not None:
        tested = f" of {finding.held_out:,}" if finding.held_out else ""
        facts["Held-out agreement"] = format_share(finding.agreement) + tested
    if finding.raw is not None:
        facts["With timing overhead"] = format_quantity(finding.raw, finding.unit)
    facts["Evidence"] = plain_message(_describe_evidence(atlas, finding.evidence))
    if record is not None:
        facts["Probe"] = probe_title(record.probe)
        for heading, values in (("Parameters", record.parameters), ("Conditions", record.conditions)):
            lines = [
                f"{in_words(schema.label_of(name))}: {format_quantity(item, '')}"
                for name, item in values.items()
                if item != ""
            ]
            facts[heading] = "\n".join(map(one_line, lines))
    return {heading: text for heading, text in facts.items() if text}


def _as_html(facts: dict[str, str]) -> str:
    rows = "".join(
        f"<tr><td style='white-space: pre'><b>{heading}</b></td>"
        f"<td style='white-space: pre-wrap'>{escape(text)}</td></tr>"
        for heading, text in facts.items()
    )
    return f"<table cellspacing='0' cellpadding='4'>{rows}</table>"


class EvidencePane(QWidget):
    def __init__(self, context: WindowContext) -> None:
        super().__init__()
        self._library = context.library
        self._record: Record | None = None
        self._model = ArrayModel()
        self.title, self.meaning = styled("", "heading"), Label()
        self.method = QTextBrowser()
        self.method.setAccessibleName("Method")
        self.plot = ViewPage(VIEWS["evidence"], context.library)
        self.array = narrow_list("Array of evidence")
        self.numbers = QTableView()
        self.numbers.setTabKeyNavigation(False)
        self.numbers.setAccessibleName("Numbers")
        self.numbers.setModel(self._model)
        self.numbers.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.sass = SassPane()
        self.tabs = QTabWidget()
        self.tabs.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.tabs.addTab(_stacked(self.method), "Method")
        self.tabs.addTab(self.plot, "Raw data")
        self.tabs.addTab(_stacked(self.array, self.numbers), "Numbers")
        self.tabs.addTab(self.sass, "SASS")
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(4)
        column.addWidget(self.title)
        column.addWidget(self.meaning)
        column.addWidget(self.tabs, 1)
        column.addStretch()

        context.connect_view(self.plot)
        self.tabs.currentChanged.connect(context.views_changed)
        self.array.currentIndexChanged.connect(self._show_array)
        self.show_finding("")

    def show_finding(self, key: str) -> None:
        """Shows a finding of the current atlas, or a hint if the key is empty."""
        atlas = self._library.atlas
        self.tabs.setVisible(bool(atlas and key))
        if atlas is None or not key:
            self.title.setText("No finding is selected")
            self.meaning.say("Select one to see its method, its raw data and the machine code that ran.")
            return
        declared = schema.find_key(key)
        self._record = record_of(atlas, key)
        self.title.setText(one_line(schema.label_of(key)))
        self.meaning.say(declared.meaning if declared else "")
        self.method.setHtml(_as_html(_facts(atlas, key)))
        self.plot.forget_picks()
        self.sass.show_record(self._record, atlas.card.simulated)
        self.array.clear()
        for name, array in self._record.evidence.items() if self._record else ():
            self.array.addItem(one_line(plain_message(array.description or in_words(name))), name)
        own = atlas.findings[key].evidence.rpartition("/")[2]
        self.array.setCurrentIndex(max(self.array.findData(own), 0))

    def _show_array(self) -> None:
        self._model.show(self._record.evidence.get(self.array.currentData()) if self._record else None)


def _stacked(*widgets: QWidget) -> QWidget:
    tab = QWidget()
    column = QVBoxLayout(tab)
    column.setContentsMargins(0, 8, 0, 0)
    for widget in widgets:
        column.addWidget(widget)
    return tab

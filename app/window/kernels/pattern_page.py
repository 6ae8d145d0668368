"""Builds a pattern from its parameters, and explains it."""

import re
import shlex

from PySide6.QtWidgets import QApplication, QComboBox, QLabel, QLineEdit, QPushButton, QWidget

from gematlas.app.window.kernels.page import KernelPage
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.widgets.layouts import form, row, styled
from gematlas.app.window.widgets.plain import Label, narrow_list, primary_button, tool_tip
from gematlas.app.window.widgets.style import set_style_property
from gematlas.engine.traffic.patterns import PATTERNS, parse_pattern
from gematlas.engine.traffic.patterns.pattern import Pattern, PatternError

FIRST_PATTERN = "gemm"
LABEL_WIDTH, FIELD_WIDTH = 116, 100


class PatternPage(KernelPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(context, "Parameters")
        self.kind, self.about, self.problem = narrow_list("Pattern"), styled("", "note"), Label()
        self.fields: dict[str, QLineEdit | QComboBox] = {}
        self.run, self.copy = primary_button("Explain"), QPushButton("Copy command")
        self.copy.setToolTip("Copy the command that explains this pattern in a terminal")
        self._form = form()
        self._form.setHorizontalSpacing(8)
        self._form.setVerticalSpacing(4)
        self._last: dict[str, Pattern] = {}
        """The last pattern of each kind that was explained."""
        for name, pattern in PATTERNS.items():
            self.kind.addItem(pattern.title, name)
        self.inputs.addWidget(self.kind)
        self.inputs.addWidget(self.about)
        self.inputs.addLayout(self._form)
        self.inputs.addWidget(self.problem)
        self.inputs.addLayout(row(self.run, self.copy, stretched=self.run))
        self.inputs.addStretch()

        self.kind.activated.connect(self._on_kind)
        self.run.clicked.connect(self._explain_fields)
        self.copy.clicked.connect(self._copy_command)
        self.summary.pattern_wanted.connect(self.show_pattern)
        self.sweep.pattern_wanted.connect(self.show_pattern)
        self.show_pattern(FIRST_PATTERN)

    def show_pattern(self, text: str) -> None:
        """Fills in the fields from a pattern as `gematlas explain` takes it, and explains it."""
        self._use(parse_pattern(text))

    def _on_kind(self) -> None:
        name = self.kind.currentData()
        self._use(self._last.get(name) or PATTERNS[name].from_text({}))

    def _use(self, pattern: Pattern) -> None:
        if type(pattern) is not type(self.subject):
            self._make_fields(pattern)
        self._last[pattern.name] = pattern
        for name, text in pattern.values().items():
            field = self.fields[name]
            field.setCurrentText(text) if isinstance(field, QComboBox) else field.setText(text)
        self.problem.say("")
        self.explain(pattern)
        self._mark_edits()

    def _make_fields(self, pattern: Pattern) -> None:
        self.kind.setCurrentIndex(self.kind.findData(pattern.name))
        self.about.setText(pattern.summary)
        while self._form.rowCount():
            self._form.removeRow(0)
        self.fields = {}
        previous: QWidget = self.kind
        for name, parameter in pattern.parameters().items():
            field: QLineEdit | QComboBox
            if parameter.choices:
                field = QComboBox()
                field.addItems(parameter.choices)
                field.activated.connect(self._explain_fields)
            else:
                field = QLineEdit()
                field.returnPressed.connect(self._explain_fields)
                field.textEdited.connect(self._mark_edits)
            label = QLabel(parameter.title, wordWrap=True)
            label.setFixedWidth(LABEL_WIDTH)
            field.setAccessibleName(parameter.title)
            for widget in (label, field):
                widget.setToolTip(tool_tip(parameter.meaning))
            field.setMinimumWidth(FIELD_WIDTH)
            self._form.addRow(label, field)
            QWidget.setTabOrder(previous, field)
            self.fields[name] = previous = field

    def _typed(self) -> dict[str, str]:
        return {
            name: field.currentText() if isinstance(field, QComboBox) else field.text()
            for name, field in self.fields.items()
        }

    def _mark_edits(self) -> None:
        """Tints the fields that differ from the pattern whose results are shown."""
        shown = self.subject.values() if isinstance(self.subject, Pattern) else {}
        for name, text in self._typed().items():
            set_style_property(self.fields[name], "edited", text != shown.get(name))

    def _explain_fields(self) -> None:
        kind = PATTERNS[self.kind.currentData()]
        try:
            pattern = kind.from_text(self._typed())
        except PatternError as error:
            titles = {name: parameter.title for name, parameter in kind.parameters().items()}
            self.problem.say(
                re.sub(r"`(\w+)`", lambda name: titles.get(name[1], name[0]), str(error)), warning=True
            )
            self._mark_edits()
        else:
            self._use(pattern)

    def _copy_command(self) -> None:
        current = self.context.library.current
        if isinstance(self.subject, Pattern):
            atlas = (
                "ATLAS" if current is None else current.path.stem if current.bundled else str(current.path)
            )
            QApplication.clipboard().setText(shlex.join(["gematlas", "explain", atlas, self.subject.text]))
            self.context.status.emit("Copied the command.")

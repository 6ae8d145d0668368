"""Chooses what to run: a preset or, one click deeper, single probes and their parameters."""

import math
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QCheckBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QRadioButton,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.window.probing.parameters import BOX_WIDTH, MAX_NUMBER, ParameterForm
from gematlas.app.window.probing.probe_list import ProbeList
from gematlas.app.window.state.job import Job
from gematlas.app.window.widgets.layouts import fill_card, row, styled
from gematlas.app.window.widgets.number_box import NumberBox
from gematlas.app.window.widgets.style import set_style_property, with_role
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.presets import PRESETS, Preset

MIN_LIST_HEIGHT = 250


def rough_duration(seconds: float) -> str:
    """Rounds up to five seconds or to a minute, because the estimate is no better than that."""
    return f"{5 * math.ceil(seconds / 5)} s" if seconds < 90 else f"{math.ceil(seconds / 60)} min"


class PresetCard(QFrame):
    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.preset = preset
        self.button = with_role(QRadioButton(preset.title), "heading")
        self.time = QLabel()
        fill_card(self, self.button, self.time, summary := styled(preset.summary, "note"))
        summary.setTextInteractionFlags(self.time.textInteractionFlags())
        self.button.toggled.connect(self._on_toggle)

    def show_time(self, simulated: bool) -> None:
        count, seconds = len(self.preset.probes or PROBES), self.preset.expected_seconds(simulated)
        self.time.setText(f"{count} probes, about {rough_duration(seconds)}")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.button.click()

    def _on_toggle(self, checked: bool) -> None:
        set_style_property(self, "chosen", checked)


class ProbeDetails(QWidget):
    """The list of probes, the parameters of the selected one, and the seed."""

    changed = Signal()

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.probes = ProbeList(job)
        self.probes.setMinimumHeight(MIN_LIST_HEIGHT)
        self.forms = {name: ParameterForm(probe) for name, probe in PROBES.items()}
        self.tick_all, self.tick_none = QPushButton("All"), QPushButton("None")
        self.seed = NumberBox()
        self.seed.setRange(0, MAX_NUMBER)
        self.seed.setFixedWidth(BOX_WIDTH)
        self.seed.setAccessibleName("Random seed")
        self.fresh = QCheckBox("Start over")
        self.fresh.setToolTip("Measure everything again, and do not resume a run that was cut off")
        left, right = QVBoxLayout(), QVBoxLayout()
        left.addWidget(self.probes, 1)
        left.addLayout(
            row(self.tick_all, self.tick_none, styled("Probes that these need run too.", "note"), None)
        )
        for form in self.forms.values():
            right.addWidget(form)
            form.changed.connect(self.changed)
        right.addStretch()
        right.addLayout(row(QLabel("Random seed"), self.seed, self.fresh, None))
        self._halves = halves = QHBoxLayout(self)
        halves.setContentsMargins(0, 0, 0, 0)
        halves.setSpacing(20)
        halves.addLayout(left, 1)
        halves.addLayout(right, 1)

        self.tick_all.clicked.connect(partial(self.probes.tick, PROBES))
        self.tick_none.clicked.connect(partial(self.probes.tick, ()))
        self.probes.ticks_changed.connect(self.changed)
        self.probes.selected.connect(self._show_form)
        self.probes.setCurrentItem(next(iter(self.probes.rows.values())))

    def set_stacked(self, stacked: bool) -> None:
        """Puts the parameters below the list of probes, or beside it."""
        directions = QHBoxLayout.Direction
        self._halves.setDirection(directions.TopToBottom if stacked else directions.LeftToRight)

    @property
    def settings(self) -> dict[str, dict[str, int]]:
        """The parameters that differ from their defaults, by probe."""
        return {name: values for name, form in self.forms.items() if (values := form.changed_values)}

    def show_preset(self, preset: Preset) -> None:
        self.probes.tick(preset.probes or PROBES)
        for name, form in self.forms.items():
            form.show_values(preset.settings.get(name, {}))

    def matches(self, preset: Preset) -> bool:
        return set(self.probes.ticked) == set(preset.probes or PROBES) and self.settings == preset.settings

    def read_typed_text(self) -> None:
        """A shortcut leaves the keyboard in a box, which has then not yet read what was typed."""
        for box in self.findChildren(QSpinBox):
            box.interpretText()

    def set_editable(self, editable: bool) -> None:
        for widget in (self.tick_all, self.tick_none, self.seed, self.fresh, *self.forms.values()):
            widget.setEnabled(editable)

    def _show_form(self, shown: str) -> None:
        for name, form in self.forms.items():
            form.setVisible(name == shown)


class PresetRow(QWidget):
    """The presets side by side. None is marked while the details differ from all of them."""

    def __init__(self, details: ProbeDetails) -> None:
        super().__init__()
        self._details = details
        self.cards = {name: PresetCard(preset) for name, preset in PRESETS.items()}
        self._group = QButtonGroup(self)
        cards = QHBoxLayout(self)
        cards.setContentsMargins(0, 0, 0, 0)
        for card in self.cards.values():
            cards.addWidget(card, 1)
            self._group.addButton(card.button)
            card.button.clicked.connect(partial(details.show_preset, card.preset))
        details.changed.connect(self._mark_match)
        self._mark_match()

    def _mark_match(self) -> None:
        # An exclusive group does not let its last button be unchecked.
        self._group.setExclusive(False)
        for card in self.cards.values():
            card.button.setChecked(self._details.matches(card.preset))
        self._group.setExclusive(True)

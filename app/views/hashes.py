"""A hash as a bit matrix: which address bits feed each XOR, and what moves when one is flipped."""

from dataclasses import dataclass

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gematlas.app.support.formatting import format_trust
from gematlas.app.views.axes import address
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.diagram import RIGHT, Diagram
from gematlas.app.views.explanation import Listing
from gematlas.app.views.figure import Figure
from gematlas.app.views.hash_forms import Form, Worked, form_of, hashes_of
from gematlas.app.views.reading import missing, number
from gematlas.app.views.selection import selected_place
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.util.typed_numbers import parse_address
from gematlas.atlas_data.util.units import SECTOR

_CELL, _ROW = 24, 26
_LABELS = 120
_LOWEST_BIT = SECTOR.bit_length() - 1
_FLIPPED = QColor("#d55e00")


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    titles = hashes_of(atlas)
    if not titles:
        raise missing(atlas, "slice_hash", "hash")
    word = choices.pick("Hash", titles)
    place = selected_place(atlas, choices)
    form = form_of(atlas, word, place.address if place else 0)
    flips = parse_address(choices.value("flip") or "0") % (1 << form.free_bits)
    figure.heading(f"the {titles[word]} {'hash' if word == 'l2-slice' else 'index'}, bit by bit")
    sheet = _Matrix(Diagram(figure), form, flips, form.work(form.start), form.work(form.start ^ flips))
    sheet.draw()
    theme = figure.theme
    figure.legend(
        Swatches([("feeds this XOR", [QColor(theme.accent)]), ("flipped, or changed by it", [_FLIPPED])])
    )
    figure.note(sheet.summary(), strong=True)
    trust = format_trust(atlas.findings[form.finding]) if atlas.knows(form.finding) else ""
    figure.note(
        f"a is {form.sees}. Click a column to flip its bit. The last rows give the result of "
        f"flipping each bit alone, or a dot where nothing moves." + f" Agreement: {trust}." * bool(trust)
    )
    figure.panel(Listing("Equations", form.equations))


@dataclass(frozen=True)
class _Matrix:
    sheet: Diagram
    form: Form
    flips: int
    before: Worked
    after: Worked

    def summary(self) -> str:
        start = self.form.start
        moves = [
            f"{name} {_change(old, self.after.results[name])}" for name, old in self.before.results.items()
        ]
        return (
            f"{address(start)}{f' → {address(start ^ self.flips)}' if self.flips else ''}: {', '.join(moves)}"
        )

    def draw(self) -> None:
        form = self.form
        top = max(form.free_bits, *(row.mask.bit_length() for row in form.rows))
        local_top = max((row.local_mask.bit_length() for row in form.rows), default=0)
        names = ["bit", "value", *(row.name for row in form.rows)]
        for row, name in enumerate(names):
            self._label(self._y(row), name, bold=row > 1)
        for row, name in enumerate(self.before.results):
            self._label(self._y(len(names) + row), f"flipped: {name}")
        x = 0.0
        for bit in reversed(range(_LOWEST_BIT, top)):
            self._address_column(x, bit)
            x += _CELL
        self.sheet.text(QRectF(0, -_ROW, x, _ROW), "Address a", 13, bold=True)
        if local_top:
            self.sheet.text(
                QRectF(x + _CELL, -_ROW, local_top * _CELL, _ROW), "Local address q", 13, bold=True
            )
            x += _CELL
        for bit in reversed(range(local_top)):
            changed = (self.before.local ^ self.after.local) >> bit & 1
            feeds = [bool(row.local_mask >> bit & 1) for row in form.rows]
            self._column(x, bit, str(self.after.local >> bit & 1), bool(changed), feeds, f"q{bit}", None)
            x += _CELL
        for row, (old, new) in enumerate(zip(self.before.bits, self.after.bits, strict=True), 2):
            fill = QColor(self.sheet.theme.panel) if old == new else _FLIPPED
            self.sheet.cell(
                QRectF(x + 12, self._y(row) + 1, 56, _ROW - 2), fill, _change(old, new), names[row]
            )
        self.sheet.text(QRectF(x + 12, self._y(1), 56, _ROW), "XOR", bold=True)
        self.sheet.present()

    def _y(self, row: int) -> float:
        return row * _ROW + 8 * (row > 1) + 8 * (row > len(self.form.rows) + 1)

    def _label(self, y: float, text: str, *, bold: bool = False) -> None:
        self.sheet.text(QRectF(-_LABELS - 8, y, _LABELS, _ROW), text, bold=bold, align=RIGHT)

    def _area(self, x: float, row: int) -> QRectF:
        return QRectF(x + 1, self._y(row) + 1, _CELL - 2, _ROW - 2)

    def _column(
        self,
        x: float,
        bit: int,
        value: str,
        lit: bool,
        feeds: list[bool],
        name: str,
        click: dict[str, str] | None,
    ) -> None:
        theme = self.sheet.theme
        fed = ", ".join(row.name for row, used in zip(self.form.rows, feeds, strict=True) if used)
        tip = f"{name} feeds {fed or 'no XOR'}"
        self.sheet.text(self._area(x, 0), str(bit), 11, colour=theme.faint_ink)
        self.sheet.cell(self._area(x, 1), _FLIPPED if lit else QColor(theme.panel), value, tip, click)
        for row, used in enumerate(feeds, 2):
            fill = (_FLIPPED if lit else QColor(theme.accent)) if used else QColor(theme.panel)
            self.sheet.box(self._area(x, row), fill, radius=0, tip=tip, click=click)

    def _address_column(self, x: float, bit: int) -> None:
        form, free = self.form, bit < self.form.free_bits
        click = {"flip": address(self.flips ^ 1 << bit)} if free else None
        value = str((form.start ^ self.flips) >> bit & 1) if free else "?"
        feeds = [bool(row.mask >> bit & 1) for row in form.rows]
        self._column(x, bit, value, bool(self.flips >> bit & 1), feeds, f"a{bit}", click)
        results = form.work(form.start ^ 1 << bit).results if free else {}
        for row, (name, result) in enumerate(results.items(), len(form.rows) + 2):
            still = result == self.before.results[name] >= 0
            self.sheet.text(self._area(x, row), "·" if still else number(result), 11)


def _change(old: int, new: int) -> str:
    return number(old) if old == new else f"{number(old)} → {number(new)}"

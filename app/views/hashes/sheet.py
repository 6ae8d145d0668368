"""The hash inspector's diagram: matrices of XORs, the arithmetic between them, and the lookup table."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gematlas.app.views.chain import Link, draw_chain
from gematlas.app.views.colours import HIGHLIGHT, faded, qcolor, rgb, slice_colours
from gematlas.app.views.diagram import LEFT, RIGHT, Diagram, text_width
from gematlas.app.views.hashes.walk import Walk
from gematlas.app.views.reading import Slices, number
from gematlas.app.views.theme import Theme
from gematlas.atlas_data.cache.equations.steps import ADDRESS, Division, Lookup, Step, Xor, bits_of

_ROW, _HEADING, _SECTION_GAP = 16, 18, 7
_MAX_CELL, _OPERAND_GAP = 30, 8
_MAX_TABLE_CELLS = 1024
"""A larger table is left to the listing of the equations."""
_LABEL_STEPS = (1, 2, 4, 8)
_SHOWN_IN_CHAIN = ("fbp", "partition")


def zero_colour(theme: Theme) -> QColor:
    """Returns the colour of an XOR's input that is 0."""
    return qcolor(faded(rgb(theme.accent), theme.paper, 0.68))


@dataclass
class WalkSheet:
    diagram: Diagram
    width: float
    walk: Walk
    worked: bool
    """Whether the values for one address are shown, or only the hash."""
    top: float = 0
    sections: int = 0

    @staticmethod
    def draw(
        diagram: Diagram,
        width: float,
        *,
        walk: Walk,
        worked: bool,
        links: Sequence[Link],
        slices: Slices | None,
    ) -> None:
        sheet = WalkSheet(diagram, width, walk, worked)
        if links:
            sheet.top = draw_chain(diagram, links, 0, width)
        for stage in _stages([step for step in walk.equations.steps if step.name not in _SHOWN_IN_CHAIN]):
            operation = stage[0].operation
            if isinstance(operation, Xor):
                sheet._matrix(stage)
            elif _is_table(stage[0]) and isinstance(operation, Lookup) and slices is not None:
                sheet._table(stage[0], operation, slices)
            else:
                sheet._arithmetic(stage)

    @property
    def _label_width(self) -> float:
        return max(text_width(name, 11, bold=True) for name in ["value", *self.walk.equations.xors]) + 8

    @property
    def _value_width(self) -> float:
        """The width of the column of results at the right edge."""
        values = [self.walk.change(name) for name in self.walk.equations.xors]
        return max(text_width(value, 11) for value in [*values, "0000"]) + 10 if self.worked else 0

    def _heading(self, text: str) -> None:
        self.sections += 1
        self.top += _SECTION_GAP * (self.sections > 1)
        area = QRectF(0, self.top, self.width, _HEADING)
        self.diagram.text(area, f"{self.sections}. {text}", 12, bold=True, align=LEFT)
        self.top += _HEADING

    def _label(self, top: float, text: str, *, bold: bool = False) -> None:
        colour = self.diagram.theme.ink if bold else self.diagram.theme.faint_ink
        area = QRectF(0, top, self._label_width - 6, _ROW)
        self.diagram.text(area, text, 11, bold=bold, colour=colour, align=RIGHT)

    def _result(self, top: float, step: Step, width: float) -> None:
        walk, theme = self.walk, self.diagram.theme
        changed = walk.before[step.name].value != walk.after[step.name].value
        area = QRectF(self.width - width, top + 0.5, width, _ROW - 1)
        tip = f"{step.meaning}: {step.text()}"
        self.diagram.cell(area, QColor(HIGHLIGHT if changed else theme.panel), walk.change(step.name), tip)

    def _matrix(self, steps: Sequence[Step]) -> None:
        """Draws a row for each XOR, and a column for each bit that it could take."""
        xors = [step.operation for step in steps if isinstance(step.operation, Xor)]
        groups = self._columns(xors)
        self._heading("XOR the bits of " + " and ".join(groups))
        has_constant = any(xor.inverted for xor in xors)
        left, right = self._label_width, self.width - self._value_width - 6
        count = sum(map(len, groups.values())) + has_constant
        gaps = _OPERAND_GAP * (len(groups) - 1 + has_constant)
        pitch = min((right - left - gaps) / count, _MAX_CELL)
        if len(groups) > 1:
            self._operand_names(groups, left, pitch)
        body = self.top + _ROW * (1 + self.worked) + 2 * self.worked
        self._label(self.top, "bit")
        if self.worked:
            self._label(self.top + _ROW, "value")
        for row, step in enumerate(steps):
            stripe = QRectF(left, body + row * _ROW + 0.5, count * pitch + gaps, _ROW - 1)
            self.diagram.box(stripe, self.diagram.theme.panel, radius=0)
            self._label(body + row * _ROW, step.name, bold=True)
            if self.worked:
                self._result(body + row * _ROW, step, self._value_width)
        for operand, bits in groups.items():
            self._bit_numbers(bits, left, pitch)
            for bit in bits:
                self._column(QRectF(left, body, pitch, _ROW), operand, bit, xors)
                left += pitch
            left += _OPERAND_GAP
        if has_constant:
            self._constants(QRectF(left, body, pitch, _ROW), xors)
        self.top = body + len(steps) * _ROW

    def _columns(self, xors: Sequence[Xor]) -> dict[str, Sequence[int]]:
        """Returns the bits of each operand, highest first. Only one operand shows its unused bits."""
        used: dict[str, int] = {}
        for xor in xors:
            for operand, mask in xor.masks.items():
                used[operand] = used.get(operand, 0) | mask
        columns: dict[str, Sequence[int]] = {name: bits_of(mask)[::-1] for name, mask in used.items()}
        if "q" in columns:
            return columns | {"q": range(columns["q"][0], -1, -1)}
        return {ADDRESS: self.walk.bits} | {name: bits for name, bits in columns.items() if name != ADDRESS}

    def _operand_names(self, groups: Mapping[str, Sequence[int]], left: float, pitch: float) -> None:
        """Writes each operand's name above its columns."""
        for operand, bits in groups.items():
            area = QRectF(left, self.top, len(bits) * pitch, _ROW - 3)
            self.diagram.text(area, operand, 11, bold=True)
            self.diagram.wire(area.bottomLeft(), area.bottomRight(), colour=self.diagram.theme.rule, width=1)
            left = area.right() + _OPERAND_GAP
        self.top += _ROW - 2

    def _bit_numbers(self, bits: Sequence[int], left: float, pitch: float) -> None:
        """Numbers as many columns as have room for it. Columns that are not consecutive are all numbered."""
        every = next((step for step in _LABEL_STEPS if step * pitch >= text_width("00", 10) + 2), 16)
        for column, bit in enumerate(bits):
            area, colour = QRectF(left + column * pitch, self.top, pitch, _ROW), self.diagram.theme.faint_ink
            if every > 1 and not isinstance(bits, range):
                self.diagram.text(area, str(bit), 10, colour=colour, upright=True)
            elif bit % every == 0:
                self.diagram.text(area.adjusted(-8, 0, 8, 0), str(bit), 10, colour=colour)

    def _column(self, first: QRectF, operand: str, bit: int, xors: Sequence[Xor]) -> None:
        """`first` is the column's cell in the first XOR."""
        walk, diagram, theme = self.walk, self.diagram, self.diagram.theme
        value = walk.value(operand) >> bit & 1 if walk.value(operand) >= 0 else -1
        changed = walk.changed_bits(operand) >> bit & 1
        click = walk.flip(bit) if operand == ADDRESS else None
        tip = f"{operand}{bit} feeds {', '.join(walk.fed_by(operand, bit)) or 'nothing'}"
        if click and walk.is_known and bit in walk.single_flips:
            results = walk.single_flips[bit].items()
            tip += ". Flipped, it gives " + ", ".join(
                f"{name} {number(result)}" for name, result in results if name not in _SHOWN_IN_CHAIN
            )
        cell, text = first.adjusted(0.5, 0.5, -0.5, -0.5), number(value) * self.worked
        diagram.add_spot(QRectF(first.x(), first.y(), first.width(), _ROW * len(xors)), tip, click)
        fill = zero_colour(theme) if self.worked and value != 1 else QColor(theme.accent)
        for row, xor in enumerate(xors):
            if xor.masks.get(operand, 0) >> bit & 1:
                diagram.cell(cell.translated(0, row * _ROW), QColor(HIGHLIGHT) if changed else fill, text)
        if self.worked:
            head = cell.translated(0, -_ROW - 2)
            diagram.cell(head, QColor(HIGHLIGHT if changed else theme.panel), text, tip, click)
            diagram.box(head, QColor(0, 0, 0, 0), theme.rule, radius=0)

    def _constants(self, first: QRectF, xors: Sequence[Xor]) -> None:
        """Draws the column of the constant 1 that inverts an XOR."""
        theme = self.diagram.theme
        self.diagram.text(
            QRectF(first.x() - 5, self.top, first.width() + 10, _ROW), "^1", 10, colour=theme.faint_ink
        )
        for row, xor in enumerate(xors):
            if xor.inverted:
                cell = first.adjusted(0.5, 0.5, -0.5, -0.5).translated(0, row * _ROW)
                self.diagram.cell(
                    cell, QColor(theme.accent), "1" * self.worked, "The constant 1 inverts this XOR"
                )

    def _arithmetic(self, steps: Sequence[Step]) -> None:
        """Writes each equation with its working beside it or, if that does not fit, below it."""
        divisors = [str(step.operation.divisor) for step in steps if isinstance(step.operation, Division)]
        if divisors:
            self._heading(f"Add, and divide by {' and '.join(divisors)}")
        else:
            self._heading("Look up the page" if _has_lookup(steps) else "Combine the bits")
        result_width = max(text_width(self.walk.change(step.name), 11) for step in steps) + 10
        result_width = max(result_width, self._value_width) * self.worked
        letter = text_width("0", 11, fixed=True)
        letters = int((self.width - result_width - 6) / letter)
        column = min(max(len(step.text()) for step in steps) + 3, letters // 2)
        for step in steps:
            working = self.walk.after[step.name].working * self.worked
            beside = len(step.text()) + 2 <= column and column + len(working) <= letters
            for line in textwrap.wrap(step.text(), letters, subsequent_indent="    "):
                self._code(0, line, self.diagram.theme.ink)
            self.top -= _ROW * bool(beside and working)
            for line in textwrap.wrap(working, letters - 4):
                self._code((column if beside else 4) * letter, line, self.diagram.theme.faint_ink)
            if self.worked:
                self._result(self.top - _ROW, step, result_width)

    def _code(self, left: float, line: str, colour: str) -> None:
        area = QRectF(left, self.top, self.width - left, _ROW)
        self.diagram.text(area, line, 11, fixed=True, colour=colour, align=LEFT)
        self.top += _ROW

    def _table(self, step: Step, lookup: Lookup, slices: Slices) -> None:
        """Draws the table with its longer side across, in as many strips as that needs."""
        walk, diagram, theme = self.walk, self.diagram, self.diagram.theme
        found = f" = {walk.after[step.name].working} = {walk.change(step.name)}"
        self._heading(f"Look up {step.text()}" + found * (self.worked and walk.value(step.name) >= 0))
        table, names = lookup.table.reshape(len(lookup.table), -1), [*lookup.operands, ""][:2]
        if table.shape[0] > table.shape[1]:
            table, names = table.T, names[::-1]
        down, across = names
        chosen = [walk.value(name) if name else 0 for name in names] if self.worked else [-1, -1]
        left = max(text_width(label, 11) for label in (f"{down} = {len(table)}", f"{across} =")) + 8
        min_pitch = text_width(str(max(table.max(), table.shape[1])), 10) + 4
        strips = math.ceil(table.shape[1] / max((self.width - left) // min_pitch, 1))
        per_strip = math.ceil(table.shape[1] / strips)
        pitch = min((self.width - left) / per_strip, 2 * _MAX_CELL)
        colours = np.vstack([slice_colours(slices.fbp, slices.fbp_partition), rgb(theme.unknown)])
        muted = faded(colours, theme.paper, 0.6) if min(chosen) >= 0 else colours
        outlined = None
        for first in range(0, table.shape[1], per_strip):
            for row, label in enumerate(
                [f"{across} =", *(f"{down} = {n}" * bool(down) for n in range(len(table)))]
            ):
                ink = theme.ink if row and row - 1 == chosen[0] else theme.faint_ink
                diagram.text(
                    QRectF(0, self.top + row * _ROW, left - 6, _ROW), label, 11, colour=ink, align=RIGHT
                )
            for column in range(first, min(first + per_strip, table.shape[1])):
                head = QRectF(left + (column - first) * pitch, self.top, pitch, _ROW)
                diagram.text(
                    head, str(column), 10, colour=theme.ink if column == chosen[1] else theme.faint_ink
                )
                for row, index in enumerate(table[:, column].tolist()):
                    area = head.translated(0, (row + 1) * _ROW).adjusted(0.5, 0.5, -0.5, -0.5)
                    is_chosen = [row, column] == chosen
                    outlined = area if is_chosen else outlined
                    tip = slices.describe(index) if index >= 0 else "unknown"
                    diagram.cell(area, qcolor((colours if is_chosen else muted)[index]), number(index), tip)
            self.top += (len(table) + 1) * _ROW + 2
        if outlined is not None:
            diagram.outline(outlined, theme.ink, 2)


def _is_table(step: Step) -> bool:
    """Returns whether a step looks up the slice in a table that is small enough to draw."""
    operation = step.operation
    return step.name == "slice" and isinstance(operation, Lookup) and operation.table.size <= _MAX_TABLE_CELLS


def _has_lookup(steps: Sequence[Step]) -> bool:
    return any(isinstance(step.operation, Lookup) and "page" in step.operation.operands for step in steps)


def _stages(steps: Sequence[Step]) -> list[list[Step]]:
    """Groups steps into stages: all XORs whose operands are ready, a run of arithmetic, or the table."""
    stages: list[list[Step]] = []
    done, remaining = {ADDRESS}, list(steps)
    while remaining:
        ready = [
            s for s in remaining if isinstance(s.operation, Xor) and done.issuperset(s.operation.operands)
        ]
        stage = ready or remaining[:1]
        continues = stages and not ready and not isinstance(stages[-1][0].operation, Xor)
        if continues and not _is_table(stage[0]):
            stages[-1] += stage
        else:
            stages.append(stage)
        done |= {step.name for step in stage}
        remaining = [step for step in remaining if step.name not in done]
    return stages

"""Figures for a paper, checked on the files that are written."""

import re
from dataclasses import replace
from functools import cache
from itertools import combinations
from xml.etree import ElementTree

import pytest
from PySide6.QtCore import QRectF
from PySide6.QtGui import QFont, QFontMetricsF, QImage, QTransform

from gematlas.app.views.canvas import PrintSize, parse_length
from gematlas.app.views.names import VIEWS, ViewError
from gematlas.app.views.render import rendered
from gematlas.atlas_data import Atlas, GemAtlasError, load
from tests.app.views.wired import wired
from tests.support.studies import with_study

pytestmark = pytest.mark.usefixtures("qapp")

SVG = "{http://www.w3.org/2000/svg}"
COLUMN = PrintSize(3.33)
bundled = cache(load)


def texts_of(svg):
    """Returns the page, and each text with its size in points and the box of its ink."""
    root = ElementTree.fromstring(svg)
    page = QRectF(*map(float, root.get("viewBox").split()))
    points_per_unit = 72 * float(root.get("width").removesuffix("in")) / page.width()
    texts = []
    for group in root.iter(f"{SVG}g"):
        for text in group.findall(f"{SVG}text"):
            transform = QTransform(*map(float, group.get("transform")[len("matrix(") : -1].split(",")))
            font = QFont(text.get("font-family"), weight=int(text.get("font-weight")))
            font.setPixelSize(int(text.get("font-size")))
            font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
            ink = (
                QFontMetricsF(font)
                .tightBoundingRect(text.text)
                .translated(*(float(text.get(c)) for c in "xy"))
            )
            points = font.pixelSize() * abs(transform.determinant()) ** 0.5 * points_per_unit
            texts.append((text.text, points, transform.mapRect(ink)))
    return page, texts


def words(atlas, view, **options):
    return " ".join(text for text, _, _ in texts_of(rendered(atlas, view, ".svg", COLUMN, **options))[1])


@pytest.mark.parametrize(
    ("card", "view"),
    [
        *(("h100", view) for view in VIEWS),
        *(("h100", view) for view in ("hashes:l1:address=0", "slices:equations", "evictions:against-fifo")),
        *(("h200", view) for view in ("topology", "hashes:l2-set:flip=0x100", "hashes:flip=0x100")),
        ("h200", "slices:folded"),
    ],
)
def test_at_one_column_all_text_is_legible_and_on_the_page(card, view):
    page, texts = texts_of(rendered(bundled(card), view, ".svg", COLUMN))
    assert len(texts) > 10
    assert min(points for _, points, _ in texts) >= 6
    assert [text for text, _, box in texts if not page.contains(box) or text.endswith("…")] == []
    boxes = [(text, box.adjusted(0.5, 0.5, -0.5, -0.5)) for text, _, box in texts]
    assert [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.intersects(other)] == []


def test_each_format_has_the_physical_size():
    size = PrintSize(parse_length("8.5 cm"), parse_length("216pt"))
    pdf, svg, png = (
        rendered(wired(), "matrix", suffix, size, notes=False) for suffix in (".pdf", ".svg", ".png")
    )
    assert [*map(float, re.search(rb"/MediaBox \[([^]]*)]", pdf)[1].split())] == [0, 0, 241, 216]
    assert b"/FontFile2" in pdf
    assert ElementTree.fromstring(svg).get("width") == "3.34646in"
    image = QImage.fromData(png)
    assert image.width() / image.dotsPerMeterX() == pytest.approx(0.085, abs=1e-4)
    assert image.pixelColor(0, 0).name() == "#ffffff"


def test_the_title_and_notes_are_optional_and_hints_never_appear():
    plain, full = words(wired(), "slices", title=False, notes=False), words(wired(), "slices")
    for text in ("Test card", "Each cell is", "r0 = a8"):
        assert text in full
        assert text not in plain
    assert "Click" not in full


@pytest.mark.parametrize("view", VIEWS)
def test_even_a_bare_figure_says_that_it_is_not_of_a_real_card(view):
    atlas = with_study(wired())
    atlas = Atlas(replace(atlas.card, simulated=True, hypothetical=True), atlas.records)
    text = words(atlas, view, title=False, notes=False)
    assert "SIMULATED" in text
    assert "HYPOTHETICAL" in text


def test_a_size_that_would_shrink_the_text_is_refused():
    with pytest.raises(ViewError, match=r"needs a height of [0-9.]+ in"):
        rendered(wired(), "hashes", ".pdf", PrintSize(3.33, 1))


@pytest.mark.parametrize("length", ["3.33", "wide", "3,33,1in", "1in", "-4in", "40in"])
def test_a_bad_width_is_refused(length):
    with pytest.raises(GemAtlasError):
        PrintSize(parse_length(length))

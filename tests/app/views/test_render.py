import base64
import os
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from PySide6.QtGui import QImage

from gematlas.app.views.names import VIEWS, ViewError
from gematlas.app.views.render import render
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import wired
from tests.support.studies import with_study

pytestmark = pytest.mark.usefixtures("qapp")


def svg_text(atlas, view, folder):
    render(atlas, view, folder / "view.svg", (1400, 900))
    texts = ElementTree.parse(folder / "view.svg").iter("{http://www.w3.org/2000/svg}text")
    return "\n".join("".join(text.itertext()) for text in texts)


@pytest.mark.parametrize("view", VIEWS)
def test_every_picture_of_a_twin_says_so(view, tmp_path):
    assert "SIMULATED" in svg_text(with_study(wired(simulated=True)), view, tmp_path)
    assert "simulated" not in svg_text(with_study(wired()), view, tmp_path).lower()


@pytest.mark.parametrize("view", VIEWS)
def test_an_svg_holds_no_stretched_pen_and_no_small_image(view, tmp_path):
    """Readers that ignore `vector-effect` and `image-rendering` would show blots and blends."""
    render(with_study(wired()), view, tmp_path / "view.svg", (1400, 900))
    for group in ElementTree.parse(tmp_path / "view.svg").iter():
        stroked = group.get("stroke", "none") != "none"
        if stroked and any(child.get("vector-effect") == "non-scaling-stroke" for child in group):
            assert group.get("transform").startswith("matrix(1,0,0,1,")
        if group.tag.endswith("image"):
            content = base64.b64decode(group.get("{http://www.w3.org/1999/xlink}href").partition(",")[2])
            assert QImage.fromData(content).width() > 1400


@pytest.mark.parametrize("size", [(400, 300), (2800, 1500)])
def test_a_png_has_the_size_asked_for_and_is_filled(size, tmp_path):
    render(wired(), "slices:partition", tmp_path / "view.PNG", size)
    image = QImage(str(tmp_path / "view.PNG"))
    assert (image.width(), image.height()) == size
    assert image.pixelColor(size[0] * 9 // 10, size[1] // 2).saturation() > 50


def test_typed_values_reach_a_picture(tmp_path):
    assert "Cycles from SM 2" in svg_text(wired(), "topology:unit=sm2", tmp_path)
    with pytest.raises(GemAtlasError, match="there is no operation Poke"):
        svg_text(wired(), "evictions:l2:sequence=A Poke::B", tmp_path)
    with pytest.raises(ViewError, match=r"no choice 'adress='.*address="):
        svg_text(wired(), "topology:adress=0", tmp_path)


def test_markup_in_an_atlas_stays_text(tmp_path):
    markup = "<b>bold</b> &amp; {0}"
    atlas = wired(name=markup)
    record = atlas.records["footprint"]
    curve = replace(record.maps["latency"], description=markup, unit=markup)
    findings = {f"knee.latency.{markup}": record.findings["knee.latency.l1"]}
    atlas = atlas.with_record(replace(record, findings=findings, maps={**record.maps, "latency": curve}))
    # The title, the plot's title, its axis, its knee, and three times in the lead.
    assert svg_text(atlas, "curves", tmp_path).count(markup) == 7


@pytest.mark.parametrize(
    ("view", "name", "size", "cause"),
    [
        ("wiring", "a.png", (800, 600), "There is no view wiring. The views are: topology"),
        ("slices:gpc", "a.png", (800, 600), "no choice 'gpc'.*slice, fbp, partition, latency"),
        ("slices", "a.jpg", (800, 600), r"ends in \.pdf, \.svg or \.png"),
        ("slices", "absent/a.png", (800, 600), "does not exist"),
        ("slices", "a.png", (800, 0), "from 200 to 8000 pixels"),
    ],
)
def test_a_bad_request_names_its_cause_and_writes_nothing(view, name, size, cause, tmp_path):
    with pytest.raises(ViewError, match=cause):
        render(wired(), view, tmp_path / name, size)
    assert not list(tmp_path.iterdir())


def test_a_folder_in_the_way_is_an_error(tmp_path):
    (tmp_path / "a.png").mkdir()
    with pytest.raises(ViewError, match="Cannot write"):
        render(wired(), "matrix", tmp_path / "a.png", (800, 600))


def test_the_command_needs_no_display(tmp_path):
    atlas_files.save(wired(), tmp_path / "card.h5")
    bare = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")}
    command = [sys.executable, "-m", "gematlas.app", "render", "card.h5", "--view", "topology", "-o", "a.png"]
    done = subprocess.run(command, cwd=tmp_path, env=bare, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert QImage(str(tmp_path / "a.png")).width() == 1400

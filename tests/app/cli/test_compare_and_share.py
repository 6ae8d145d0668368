import base64
import csv
import io
import json
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from gematlas.atlas_data.formats import FORMATS
from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import ATOMIC, wired
from tests.support.atlases import atlas_of
from tests.support.awkward import MARKUP, awkward
from tests.support.cli import gematlas

MT4G = Path(__file__).parents[2] / "fixtures" / "mt4g" / "h100.json"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    atlas_files.save(atlas_of({"l2.slices": 80, "l2.ways": 16, "const.gcc.bytes": 131072}), "one.h5")
    atlas_files.save(atlas_of({"l2.slices": 94, "l2.ways": 16}, name="Other", simulated=True), "other.h5")
    atlas_files.save(awkward(), "awkward.h5")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    @property
    def pictures(self):
        return [base64.b64decode(link.partition(",")[2]) for link in self.links if "image/png" in link[:20]]


def rows(text, delimiter=","):
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff")), delimiter=delimiter))


def test_compare_prints_the_differences_and_counts_the_rest():
    status, out, _ = gematlas("compare", "one.h5", "other.h5")
    assert status == 0
    assert ["l2.slices", "80", "94", "+18%", "differs"] in [line.split() for line in out.splitlines()]
    assert "Other (simulated)" in out
    assert "SIMULATED: the second" in out
    assert "1 different, 8 the same, 1 unknown" in out
    assert "l2.ways" not in out
    assert "l2.ways" in gematlas("compare", "one.h5", "other.h5", "--all").out


def test_compare_with_mt4g_as_text_and_as_json():
    assert "over 64 KiB" in gematlas("compare", "one.h5", MT4G, "--all").out
    document = json.loads(gematlas("compare", "other.h5", MT4G, "--json").out)
    assert document["first"] == {
        "title": "Other (simulated)",
        "source": "atlas",
        "simulated": True,
        "hypothetical": False,
    }
    bound = document["findings"]["const.gcc.bytes"]["second"]
    assert (bound["value"], bound["lower_bound"]) == (65536, True)
    assert document["findings"]["card.l2_bytes"]["verdict"] == "same"


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [(MT4G, "one.h5", "Give an atlas first"), ("one.h5", "no.json", "does not exist")],
)
def test_compare_names_a_wrong_file(first, second, cause):
    status, _, error = gematlas("compare", first, second)
    assert status == 1
    assert cause in error


def test_the_report_is_one_file_with_pictures_in_which_text_stays_text(qapp):
    assert gematlas("export", "awkward.h5", "--format", "html", "-o", "out").status == 0
    assert os.listdir("out") == ["report.html"]  # noqa: PTH208
    page = Page("out/report.html")
    assert not page.tags & {"script", "b", "link"}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert page.text.count(MARKUP) >= 8
    assert "SIMULATED" in page.text
    assert "r0 = a8 ^ a12" in page.text
    assert len(page.pictures) >= 5
    assert all(picture.startswith(b"\x89PNG") for picture in page.pictures)
    assert "no results to draw for: TLBs" in page.text


def test_compare_and_the_report_work_where_qt_cannot_load():
    Path("broken/PySide6").mkdir(parents=True)
    Path("broken/PySide6/__init__.py").write_text("raise ImportError('it cannot load')")
    environment = {**os.environ, "PYTHONPATH": str(Path("broken").absolute())}

    def run(line):
        command = [sys.executable, "-m", "gematlas.app", *line.split()]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    assert "l2.slices" in run("compare one.h5 other.h5").stdout
    assert "no pictures" in run("export awkward.h5 --format html -o out").stderr
    page = Page("out/report.html")
    assert not page.pictures
    for text in ("it cannot load", "r0 = a8 ^ a12", "l2.latency.near", "215 cycles"):
        assert text in page.text


def test_csv_holds_unrounded_findings_and_every_map():
    files = FORMATS["csv"].files(wired())
    head, *findings = rows(files["findings.csv"])
    latency = dict(zip(head, next(row for row in findings if row[1] == "l1.latency"), strict=True))
    assert [latency[name] for name in ("value", "unit", "uncertainty", "raw")] == [
        "31.0",
        "cycles",
        "0.25",
        "39.0",
    ]
    head, *cells = rows(files["slices-slice_latency.csv"])
    assert head == ["card", "i index", "j index", "slice_latency", "load_latency"]
    assert [float(row[3]) for row in cells] == ATOMIC.ravel().tolist()
    assert rows(files["footprint-card_footprints.csv"])[3][2:] == ["1048576", ""]


def test_csv_has_no_formula_and_marks_every_row_of_a_twin():
    assert gematlas("export", "awkward.h5", "--format", "csv", "-o", "out").status == 0
    texts = {path.name: path.read_text("utf-8") for path in Path("out").iterdir()}
    assert "i-mp-map.csv" in texts
    for text in texts.values():
        assert all(row[0].endswith("(simulated)") for row in rows(text)[1:50])
        for delimiter in ",;":
            starts = {cell.strip(' "')[:2] for row in rows(text, delimiter)[:80] for cell in row}
            assert {start for start in starts if start.startswith(("=", "+", "-", "@"))} <= {"-1"}
    by_key = {row[1]: row for row in rows(texts["findings.csv"])}
    assert by_key["negative"][2] == "-1.25"
    assert by_key[f"'@key{MARKUP}"][2] == f"'+{MARKUP}"


def test_awkward_text_stays_in_a_configs_comments():
    config = FORMATS["accel-sim-1"].files(atlas_files.load("awkward.h5"))["gpgpusim.config"]
    options = [line.partition("#")[0] for line in config.splitlines()]
    assert "<script>" in config
    assert not any("script" in option for option in options)
    assert sum(option.startswith("-gpgpu_n_mem ") for option in options) == 1

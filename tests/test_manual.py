"""The manual's examples run as printed, and its links lead somewhere."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs import generate_accuracy
from gematlas.atlas_data import load
from gematlas.atlas_data.study.model import Outcome
from tests.support.atlases import atlas_of
from tests.support.studies import traced_study_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
LAYERS = ("app", "atlas_data", "engine", "kernels", "resources")
BLOCK = re.compile(r"(?:`(?P<file>[\w/.]+)`:\n\n)?```(?P<kind>\w+)\n(?P<text>.*?)```", re.DOTALL)


def blocks(page):
    return BLOCK.finditer((ROOT / "docs" / "reference" / page).read_text("utf-8"))


def test_the_python_examples_print_what_the_page_says():
    session = "\n".join(block["text"] for block in blocks("python.md") if block["kind"] == "pycon")
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(session, {}, "python.md", "", 0))
    assert result.attempted and not result.failed


def test_following_the_page_adds_a_probe_a_view_and_a_workload(tmp_path):
    package, printed = tmp_path / "gematlas", ""
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, package / layer)

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "200"}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for block in blocks("extending.md"):
        if block["file"]:
            file = package / block["file"]
        if block["kind"] == "sh":
            for command in block["text"].splitlines():
                printed += python("-m", "gematlas.app", *shlex.split(command)[1:])
        elif block["kind"] == "diff":
            before, added = (line[1:] for line in block["text"].splitlines(keepends=True))
            assert file.read_text("utf-8").count(before) == 1, before
            file.write_text(file.read_text("utf-8").replace(before, before + added), "utf-8")
        else:
            file.write_text(block["text"], "utf-8")

    atlas = load(tmp_path / "twin.h5")
    assert atlas.evidence(atlas.findings["l2.distance"].evidence).data.shape == (132, 256)
    assert 5 < atlas.findings["l2.distance"].value < 100
    assert "l2.distance" in printed and "131,072 multiply-adds" in printed
    assert all(words in (tmp_path / "distance.svg").read_text() for words in ("by latency", "SIMULATED"))
    test = f"{ROOT}/tests/engine/workloads/test_workloads.py"
    assert "1 passed" in python("-m", "pytest", "-p", "no:cacheprovider", test, "-k", "saxpy")


def test_the_figures_of_the_traced_study_are_the_bundled_ones():
    page = generate_accuracy.PAGE.read_text("utf-8")
    assert page == generate_accuracy.current_page(), "Run: python docs/generate_accuracy.py"


def test_the_manual_gives_a_score_only_if_it_is_complete():
    whole = generate_accuracy.results(traced_study_of(atlas_of()))
    assert "**20.0%**" in whole and "60% below the baseline's (95% interval 40 to 80%)" in whole
    partial = generate_accuracy.results(traced_study_of(atlas_of(), spmv=Outcome.TIMED_OUT))
    assert "**" not in partial and "| Whole export | 1 missing | 10.0% | 1 missing |" in partial


def test_the_index_links_to_every_page():
    docs = ROOT / "docs"
    linked = set(re.findall(r"\]\(([^)#]+)", (docs / "README.md").read_text("utf-8")))
    assert {page.relative_to(docs).as_posix() for page in docs.rglob("*.md")} - linked == {"README.md"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                name
            )

import json

import pytest
from PySide6.QtWidgets import QMessageBox

from tests.app.views.wired import wired
from tests.atlas_data.accel_sim.check.tiny import TINY
from tests.support.gestures import (
    answer_next_question,
    choose,
    click,
    enter,
    open_atlas,
    open_page,
    type_into,
    wait_for_work,
)


@pytest.fixture
def page(window):
    return open_page(window, "export")


def choose_format(page, title):
    choose(page.format, title)
    wait_for_work(page.window())


def export_to(page, folder):
    type_into(page.folder.field, folder)
    click(page.write)
    wait_for_work(page.window())


def test_an_export_asks_before_it_replaces_a_file(page, tmp_path):
    (tmp_path / "atlas.json").write_text("mine")
    choose_format(page, "JSON")
    asked = answer_next_question(QMessageBox.StandardButton.Cancel)
    export_to(page, tmp_path)
    assert "already holds atlas.json" in asked[0]
    assert (tmp_path / "atlas.json").read_text() == "mine"
    assert not (tmp_path / "maps.json").exists()
    answer_next_question(QMessageBox.StandardButton.Yes)
    export_to(page, tmp_path)
    assert json.loads((tmp_path / "atlas.json").read_text())["title"] == "Test card"
    assert page.result.text().startswith("Wrote atlas.json")


def test_an_export_that_cannot_be_written_says_why(page):
    choose_format(page, "JSON")
    choose(page.file, "maps.json")
    assert "preview is cut short" in page.preview.toPlainText()
    export_to(page, "wired.h5")
    assert "is a file" in page.progress.message.text()
    assert page.write.isEnabled()


def test_the_preview_and_the_suggested_folder_follow_the_atlas(window, page):
    choose_format(page, "JSON")
    open_atlas(window, wired(name="Other card"), "other.h5")
    assert "Other card" in page.preview.toPlainText()
    assert page.folder.field.text() == "other-json"


def test_an_export_over_a_base_is_previewed_before_it_is_written(window, page, tmp_path):
    (tmp_path / "gpgpusim.config").write_text(TINY)
    enter(page.base.field, "gone")
    wait_for_work(window)
    assert "Cannot read gone" in page.progress.message.text()
    assert not page.write.isEnabled()

    enter(page.base.field, "gpgpusim.config")
    wait_for_work(window)
    preview = page.preview.toPlainText()
    assert "# base: gpgpusim.config line 11" in preview

    export_to(page, tmp_path)
    assert "is the base config" in page.result.text()
    choose_format(page, "JSON")
    assert not page.base.isVisible()

    choose_format(page, "Accel-Sim 1.x")
    export_to(page, tmp_path / "out")
    assert (tmp_path / "out" / "gpgpusim.config").read_text() == preview

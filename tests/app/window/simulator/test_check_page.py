from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.atlas_data.accel_sim.check.tiny import TINY
from tests.support.gestures import (
    choose,
    click,
    click_cell,
    enter,
    open_page,
    rows_of,
    wait_for_work,
)


def marked(page):
    (mark,) = page.source.extraSelections()
    return mark.cursor.block().text()


def test_problems_are_listed_and_a_click_shows_the_line(window, tmp_path):
    (tmp_path / "gpgpusim.config").write_text(f"-gpgpu_max_cycle 100\n{TINY}")
    (tmp_path / "trace.config").write_text("\n-trace_opcode_latency_initiation_sp 1,2\n")
    page = open_page(window, "check")
    enter(page.config.field, "gpgpusim.config")
    wait_for_work(window)

    assert [row[0] for row in rows_of(page.problems)] == ["trace.config: 2", "gpgpusim.config: 1"]
    assert marked(page) == "   2  -trace_opcode_latency_initiation_sp 1,2"
    click_cell(page.problems, 1, 0)
    assert marked(page) == "   1  -gpgpu_max_cycle 100"

    (tmp_path / "trace.config").unlink()
    click(page.check)
    wait_for_work(window)
    assert page.summary.text().startswith("0 errors and 1 warning")


def test_the_format_and_the_open_atlas_can_be_chosen(window, tmp_path):
    (tmp_path / "theirs").write_text(f"{TINY}-gpgpu_lrc_enabled 1")
    page = open_page(window, "check")
    enter(page.config.field, "theirs")
    wait_for_work(window)
    assert "0 errors" in page.summary.text()

    choose(page.format, "Accel-Sim 1.x")
    QTest.keyClick(page.compare, Qt.Key.Key_Space)
    wait_for_work(window)

    assert "1 error" in page.summary.text()
    assert any(row[2] == "differs" and row[3].startswith("SMs: 2 here") for row in rows_of(page.problems))


def test_a_file_that_is_no_config_is_explained_and_no_atlas_is_needed(window):
    window.library.close_current()
    page = open_page(window, "check")
    enter(page.config.field, "wired.h5")
    wait_for_work(window)

    assert "wired.h5 is not a text file" in page.summary.text()
    assert not page.compare.isEnabled()

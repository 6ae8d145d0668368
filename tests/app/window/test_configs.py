from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from gematlas.app.window.simulator.check_page import CheckDialog
from tests.atlas_data.accel_sim.check.tiny import TINY
from tests.support.gestures import choose, click, enter, open_export, type_into


def open_check(window):
    window.check_action.trigger()
    return window.findChild(CheckDialog)


def rows(dialog):
    table = dialog.problems
    return [[table.item(r, c).text() for c in range(table.columnCount())] for r in range(table.rowCount())]


def marked(dialog):
    (mark,) = dialog.source.extraSelections()
    return mark.cursor.block().text()


def test_problems_are_listed_and_a_click_shows_the_line(window, tmp_path):
    (tmp_path / "gpgpusim.config").write_text(f"-gpgpu_max_cycle 100\n{TINY}")
    (tmp_path / "trace.config").write_text("\n-trace_opcode_latency_initiation_sp 1,2\n")
    dialog = open_check(window)
    enter(dialog.config.name, "gpgpusim.config")

    assert [row[0] for row in rows(dialog)] == ["trace.config: 2", "gpgpusim.config: 1"]
    assert marked(dialog) == "   2  -trace_opcode_latency_initiation_sp 1,2"
    second = dialog.problems.visualItemRect(dialog.problems.item(1, 0)).center()
    QTest.mouseClick(dialog.problems.viewport(), Qt.MouseButton.LeftButton, pos=second)
    assert marked(dialog) == "   1  -gpgpu_max_cycle 100"

    (tmp_path / "trace.config").unlink()
    click(dialog.again)
    assert dialog.summary.text().startswith("0 errors and 1 warning")


def test_the_format_and_the_open_atlas_can_be_chosen(window, tmp_path):
    (tmp_path / "theirs").write_text(f"{TINY}-gpgpu_lrc_enabled 1")
    dialog = open_check(window)
    enter(dialog.config.name, "theirs")
    assert "0 errors" in dialog.summary.text()

    choose(dialog.format, "accel-sim-1")
    QTest.keyClick(dialog.compare, Qt.Key.Key_Space)

    assert "1 error" in dialog.summary.text()
    assert any(row[2] == "differs" and row[3].startswith("SMs: 2 here") for row in rows(dialog))


def test_a_file_that_is_no_config_is_explained_and_no_atlas_is_needed(window):
    window.library.close_current()
    dialog = open_check(window)
    enter(dialog.config.name, "wired.h5")

    assert "wired.h5 is not a text file" in dialog.summary.text()
    assert not dialog.compare.isEnabled()


def test_an_export_over_a_base_is_previewed_before_it_is_written(window, qtbot, tmp_path):
    (tmp_path / "gpgpusim.config").write_text(TINY)
    dialog = open_export(window)
    choose(dialog.format, "accel-sim-1")
    dialog.activateWindow()
    dialog.base.name.setFocus()
    qtbot.waitUntil(dialog.base.name.hasFocus)

    enter(dialog.base.name, "gone")
    assert "Cannot read gone" in dialog.problem.text()
    assert not dialog.write.isEnabled()

    enter(dialog.base.name, "gpgpusim.config")
    preview = dialog.previews.widget(0).toPlainText()
    assert "# base: gpgpusim.config line 11" in preview
    assert dialog.isVisible()

    type_into(dialog.folder, tmp_path)
    click(dialog.write)
    assert "is the base config" in dialog.problem.text()
    choose(dialog.format, "json")
    assert not dialog.base.isVisible()

    choose(dialog.format, "accel-sim-1")
    type_into(dialog.folder, tmp_path / "out")
    click(dialog.write)
    assert (tmp_path / "out" / "gpgpusim.config").read_text() == preview

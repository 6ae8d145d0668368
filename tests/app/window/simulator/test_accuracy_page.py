import json

import pytest
from PySide6.QtWidgets import QFileDialog

from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import wired
from tests.support.gestures import PATIENCE_MS, choose, click, open_file, open_page, wait_for_work
from tests.support.studies import with_study, with_traced_study


def says(**event):
    return f"print({json.dumps(event)!r})\n"


@pytest.fixture
def page(window, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: "/sims/accel sim")
    return open_page(window, "accuracy")


def run(qtbot, page, button):
    with qtbot.waitSignal(page.command.child.ended, timeout=PATIENCE_MS):
        click(button)
    wait_for_work(page.window())
    return page.progress.message.text()


def test_a_study_appears_once_it_is_simulated(qtbot, page, child_script, tmp_path):
    assert "no study" in page.view.empty.text()
    atlas_files.save(with_study(wired()), "studied.h5")
    child_script(
        "import shutil, sys\n"
        "assert sys.argv[1] == 'simulate'\n"
        "assert sys.argv[3:] == ['--accel-sim', '/sims/accel sim', '--held-out', '--events']\n"
        "shutil.copy('studied.h5', sys.argv[2])\n" + says(kind="done")
    )
    assert run(qtbot, page, page.simulate) == "Done."
    choose(page.view.lists["Step"], "Baseline")
    choose(page.view.lists["Workloads"], "LLM")
    lead = "LLM operators (3) in PTX mode, the mean absolute error at the step “Baseline” is 50.0%"
    assert lead in page.view.figure.text


def test_an_atlas_without_a_traced_study_leads_to_the_bundled_one(window, page):
    open_file(window, "h100")
    assert "in PTX mode" in page.view.lead.text() and page.open_traced.isVisible()
    click(page.open_traced)
    wait_for_work(window)
    assert "held-out operators" in page.view.lead.text() and not page.open_traced.isVisible()


def test_operators_are_simulated_from_a_trace_and_the_other_study_stays_in_reach(
    qtbot, page, child_script, monkeypatch
):
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: ("/my/operators.h5", ""))
    atlas_files.save(with_traced_study(with_study(wired())), "studied.h5")
    child_script(
        "import shutil, sys\n"
        "assert sys.argv[3:6] == ['/my/operators.h5', '--accel-sim', '/sims/accel sim']\n"
        "shutil.copy('studied.h5', sys.argv[2])\n" + says(kind="done")
    )
    assert run(qtbot, page, page.simulate_operators) == "Done."
    assert "held-out operators (3)" in page.view.figure.text
    choose(page.view.lists["Study"], "Own kernels")
    choose(page.view.lists["Step"], "+ L2")
    assert "held-out workloads (3)" in page.view.figure.text
    choose(page.view.lists["Study"], "Traced")
    assert "held-out operators (3)" in page.view.figure.text


def test_a_run_shows_its_progress_and_can_be_cancelled(qtbot, page, child_script):
    child_script(says(kind="progress", message="norm", fraction=0.25) + "import time; time.sleep(600)")
    click(page.simulate)
    qtbot.waitUntil(lambda: page.progress.message.text() == "norm", timeout=PATIENCE_MS)
    assert (page.progress.bar.value(), page.simulate.isEnabled()) == (25, False)
    assert run(qtbot, page, page.progress.cancel).startswith("Cancelled.")
    assert page.simulate.isEnabled()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (says(kind="failed", message="No simulator.") + "exit(1)", "No simulator."),
        (says(kind="done") + "exit('2 are inconclusive.')", "2 are inconclusive."),
        ("exit(3)", "The process ended with status 3."),
    ],
    ids=["failed", "inconclusive", "crashed"],
)
def test_a_failure_gives_its_cause(qtbot, page, child_script, script, message):
    child_script(script)
    assert run(qtbot, page, page.simulate) == message


def test_timing_takes_a_card_and_an_atlas_of_one_s_own(qtbot, window, page, child_script):
    def find(*cards):
        child_script(says(devices=list(cards), problem=""))
        qtbot.waitUntil(lambda: not window.devices.searching, timeout=PATIENCE_MS)
        window.devices.search()
        qtbot.waitUntil(lambda: not window.devices.searching, timeout=PATIENCE_MS)

    find()
    assert not page.bench.isEnabled()
    find({"device": "cuda:1", "name": "Card", "simulated": False})
    child_script("import sys; exit(' '.join(sys.argv[1:]))")
    assert run(qtbot, page, page.bench).endswith("wired.h5 --device cuda:1 --events")
    open_file(window, "h100")
    assert not (page.bench.isEnabled() or page.simulate.isEnabled())

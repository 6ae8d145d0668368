from pathlib import Path

from gematlas.app.window.state.job import State
from tests.support.gestures import PATIENCE_MS, click, open_page, tick_only, wait_for_work
from tests.support.intruders import INTRUSION

SHARED_CARD = f"""
import json, sys
if sys.argv[1] == "devices":
    card = dict(device="cuda:0", name="Busy Card", simulated=False, cautions=["Shared: 2 others."])
    sys.exit(print(json.dumps(dict(devices=[card], problem=""))))
sys.path.insert(0, {str(Path(__file__).parents[4])!r})
from gematlas.app.cli import main
from gematlas.engine.measure import guard
from gematlas.engine.devices import opening
from tests.support.intruders import SharedTwin
from tests.support.planted import planted
twin, guard.MAX_FAILED_WAITS = SharedTwin(planted()), 0
twin.busy, twin.reported = True, dict(other_processes=2)
opening.open_device = lambda name: twin
main(sys.argv[1:])
"""


def test_a_shared_card_is_shown_before_during_and_after_a_run(qtbot, window, child_script):
    child_script(SHARED_CARD)
    panel = open_page(window, "probe")
    click(panel.search)
    qtbot.waitUntil(lambda: not window.devices.searching, timeout=PATIENCE_MS)
    assert panel.device_note.text() == "Shared: 2 others."

    logged = []
    window.job.logged.connect(logged.append)
    tick_only(panel, "topology")
    click(panel.run)
    wait_for_work(window)
    assert window.job.state is State.FAILED
    assert INTRUSION in panel.progress.message.text()
    assert "Shared: 2 other processes have the card open." in logged
    assert f"Disturbed: {INTRUSION}. (all probes)" in open_page(window, "overview").cautions.text()

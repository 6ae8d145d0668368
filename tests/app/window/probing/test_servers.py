"""Probing through the window on another machine, which is a real sshd on loopback."""

import socket

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from gematlas.app.window.probing.server_dialog import ServerDialog
from gematlas.app.window.state.job import State
from gematlas.atlas_data import load
from tests.support.gestures import (
    PATIENCE_MS,
    click,
    entries,
    open_page,
    tick_only,
    type_into,
)
from tests.support.sshd import HOST, STALLING

TWIN_AS_CARD = """
from dataclasses import replace
from gematlas.engine.devices import opening
twin = opening.open_device("twin:" + {!r})
opening.cuda_cards = lambda: [replace(twin.card, name="Big <b>card</b>")] * 2
opening.cuda_cautions = lambda index: []
opening.open_device = {{"cuda:0": twin}}.get
"""


def connect(qtbot, dialog):
    click(dialog.add)
    qtbot.waitUntil(dialog.add.isEnabled, timeout=PATIENCE_MS)


def test_from_a_servers_name_to_its_atlas_in_the_window(qtbot, server, small_twin, window, tmp_path):
    panel, dialog = open_page(window, "probe"), open_page(window, "probe").server_dialog
    server.uninstall()
    server.install(server.home / "venv" / "gematlas", TWIN_AS_CARD.format(str(small_twin)) + STALLING)
    click(panel.add_server)
    assert not dialog.add.isEnabled()

    type_into(dialog.host, "-v")
    connect(qtbot, dialog)
    assert "is not a remote device" in dialog.message.text()
    assert not server.clients()

    type_into(dialog.host, HOST)
    connect(qtbot, dialog)
    assert dialog.message.text().startswith(f"GemAtlas is not installed on {HOST}")

    type_into(dialog.program, "~/venv/gematlas")
    connect(qtbot, dialog)
    assert not dialog.isVisible(), dialog.message.text()
    cards = [f"Big <b>card</b> on {HOST} (cuda:{index})" for index in (0, 1)]
    assert [entry for entry in entries(panel.device) if HOST in entry] == cards
    assert panel.device.currentText() == cards[0]
    next_time = ServerDialog(window, window.devices)
    assert (next_time.host.text(), next_time.program.text()) == (HOST, "~/venv/gematlas")

    tick_only(panel, "slices")
    type_into(panel.output.field, "far.h5")
    click(panel.run)
    qtbot.waitUntil(
        lambda: "stalled" in panel.progress.message.text() or not window.job.running, timeout=PATIENCE_MS
    )
    assert panel.progress.bar.value() == 75, panel.progress.message.text()
    qtbot.waitUntil(lambda: not window.context.opener.running, timeout=PATIENCE_MS)
    assert window.library.atlas.value("topology.sms") == 18

    click(panel.progress.cancel)
    qtbot.waitUntil(lambda: not window.job.running, timeout=PATIENCE_MS)
    assert window.job.state is State.CANCELLED
    assert list(load(tmp_path / "far.h5").records) == ["topology"]


def test_a_login_that_hangs_ends_with_the_dialog(server, window):
    panel, dialog = open_page(window, "probe"), open_page(window, "probe").server_dialog
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(PATIENCE_MS / 1000)
        server.configure(port=mute.getsockname()[1])
        click(panel.add_server)
        type_into(dialog.host, f"ssh://{HOST}/0")
        QTest.keyClick(dialog.host, Qt.Key.Key_Return)
        assert dialog.message.text() == f"Connecting to {HOST}…"
        with mute.accept()[0]:
            QTest.keyClick(dialog, Qt.Key.Key_Escape)
            assert not server.processes()
    assert not dialog.isVisible()
    assert HOST not in "".join(entries(panel.device))

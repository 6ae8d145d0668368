import gc
import threading
import time

import pytest
from PySide6.QtCore import QObject

from gematlas.app.window.state.work import Task
from gematlas.atlas_data import GemAtlasError


@pytest.fixture
def task():
    owner = QObject()
    task = Task(owner)
    task.results = []
    task.succeeded.connect(task.results.append)
    yield task
    task.cancel()


def until_cancelled(ended):
    def function(progress):
        try:
            while True:
                progress(0.5, "Halfway")
                time.sleep(0.001)
        finally:
            ended.set()

    return function


def test_a_task_runs_in_another_thread_and_returns_its_result(qtbot, task):
    task.start(lambda _: threading.get_ident())
    qtbot.waitUntil(lambda: bool(task.results))
    assert task.results != [threading.get_ident()]
    qtbot.waitUntil(gc.isenabled)


def test_progress_is_shown_and_cancelling_ends_the_function(qtbot, task):
    task.start(until_cancelled(ended := threading.Event()))
    qtbot.waitUntil(lambda: (task.fraction, task.message) == (0.5, "Halfway"))
    task.cancel()
    assert (task.running, task.message) == (False, "Cancelled.")
    qtbot.waitUntil(ended.is_set)
    assert not task.results


def test_a_new_start_drops_the_earlier_result(qtbot, task):
    release = threading.Event()
    task.start(lambda _: release.wait() and "stale")
    task.start(lambda _: release.set() or "fresh")
    qtbot.waitUntil(gc.isenabled)
    qtbot.waitUntil(lambda: not task.running)
    assert task.results == ["fresh"]


@pytest.mark.parametrize(
    ("error", "message"), [(GemAtlasError("No room."), "No room."), (KeyError(1), "Unexpected KeyError")]
)
def test_an_error_becomes_the_message(qtbot, task, error, message):
    def fail(_):
        raise error

    task.start(fail)
    qtbot.waitUntil(lambda: task.failed)
    assert task.message.startswith(message)

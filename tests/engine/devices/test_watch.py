"""The watch's bookkeeping, on a card that is only a word of shared memory and a timer."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.atlases import CARD

cupy = pytest.importorskip("cupy")

from gematlas.engine.devices.cuda import driver, watch  # noqa: E402
from gematlas.engine.devices.cuda.launcher import Launcher  # noqa: E402


class Word:
    def __init__(self, shape, dtype):
        self.values = np.zeros(shape, dtype)

    def get(self):
        return self.values

    def set(self, values):
        self.values = values


class SmallCard(Launcher):
    def __init__(self):
        super().__init__(0, CARD)
        self.shared, self.step_ns, self.alone, self.launched = 0, 32, False, []

    def kernel(self, name):
        def launch(blocks, threads, arguments, shared):
            self.ran[name] = ""
            self.launched.append(name)
            if name == "watch":
                arguments[1].set([self.step_ns])
                return
            _, stamp, check, broken = arguments
            if check and self.shared != stamp:
                broken.set([1])
            self.shared = 0 if check else stamp

        return SimpleNamespace(launch=launch)

    def own_work(self):
        with self.active(), self.active():
            self.shared = -1


@pytest.fixture
def card(monkeypatch):
    card = SmallCard()
    nvml = SimpleNamespace(throttles=set, alone=lambda: card.alone, others_worked=lambda since: False)
    card.copying, nvml.host_copies = False, lambda: card.copying
    monkeypatch.setattr(cupy.cuda, "Device", lambda index: nullcontext())
    monkeypatch.setattr(driver, "nvml", lambda index: nvml)
    monkeypatch.setattr(driver, "under_mps", lambda index: False)
    monkeypatch.setattr(watch, "zeros", Word)
    return card


def test_a_turn_between_two_of_our_calls_is_reported_once_and_our_own_work_never(card):
    look = watch.Watch(card).disturbance
    assert not look()
    card.own_work()
    assert not look()
    card.own_work()
    card.shared = 0
    card.own_work()
    assert look()
    assert not look()
    assert not card.ran


def test_copies_from_the_host_are_noticed_for_as_long_as_they_last(card):
    look = watch.Watch(card).disturbance
    card.copying = True
    assert "copied" in look() and "copied" in look()
    card.copying = False
    assert not look()


def test_a_lost_time_slice_counts_whatever_nvml_says(card):
    card.alone, card.step_ns = True, 2_400_000
    look = watch.Watch(card).disturbance
    assert look() and look()
    card.step_ns = 1000
    assert not look()


def test_a_card_that_is_ours_alone_is_not_sealed(card):
    card.alone = True
    look = watch.Watch(card).disturbance
    assert not look()
    card.own_work()
    assert not look()
    assert set(card.launched) == {"watch"}

"""Held-out workloads are never chosen by accident."""

import pytest

from gematlas.engine.simulator.study.selection import chosen_workloads
from gematlas.engine.workloads.catalogue import SELECTIONS


@pytest.mark.parametrize("names", [[], ["llm", "classic"], ["tuning"]])
def test_a_selection_holds_only_the_tuning_half(names):
    assert [each.name for each in chosen_workloads(names, held_out=False)] == SELECTIONS["tuning"]


def test_the_held_out_half_is_chosen_on_request():
    held_out = SELECTIONS["held-out"]

    assert [each.name for each in chosen_workloads(["held-out"], held_out=False)] == held_out
    assert [each.name for each in chosen_workloads(held_out[:1], held_out=True)] == held_out[:1]
    assert {each.name for each in chosen_workloads([], held_out=True)} == {*held_out, *SELECTIONS["tuning"]}

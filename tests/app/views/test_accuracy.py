import math
from dataclasses import replace

import pytest

from gematlas.app.views.marks import Labels
from gematlas.app.views.names import NothingToDrawError
from gematlas.app.views.theme import LIGHT
from gematlas.atlas_data.study.model import Outcome
from gematlas.atlas_data.study.stored import study_record
from tests.support.atlases import atlas_of
from tests.support.studies import study_of, with_study, with_traced_study

CYCLES, STEPS, ERRORS = range(3)
ATLAS = atlas_of()


def labels(shown, plot):
    return [
        text for item in shown.figure.plots[plot].items if isinstance(item, Labels) for text in item.texts
    ]


def test_without_a_study_it_says_how_to_make_one(show):
    with pytest.raises(NothingToDrawError, match=r"gematlas bench.*gematlas simulate"):
        show(ATLAS, "accuracy")


def test_it_leads_with_the_held_out_half_and_shows_every_workload(show):
    shown = show(with_study(ATLAS), "accuracy")
    assert shown.text.splitlines()[1] == (
        "Over held-out workloads (3) in PTX mode, the mean absolute error with the full model is 20.0%, "
        "against 50.0% for the baseline."
    )
    assert ("rope", "2,000", "-20.0%") in shown.panel("Workloads").rows
    assert shown.read_out(math.log10(2000), math.log10(1600), CYCLES) == (
        "rope (llm, held out): 2,000 ± 20 cycles on the card. + constant: 1,600 (-20.0%). Baseline: +50.0%"
    )
    assert shown.read_out(math.log10(2000), math.log10(6000), CYCLES) == ""
    assert [shown.read_out(0, row, ERRORS).split()[0] for row in range(4)] == ["spmv", "norm", "rope", "gemv"]
    assert [row[:2] for row in shown.figure.table().rows][2:] == [["spmv", "classic"], ["gemv", "llm"]]


def test_held_out_workloads_are_solid_and_the_others_hollow(show):
    shown = show(with_study(ATLAS), "accuracy", "baseline")
    assert [shown.colour(x, row, ERRORS) for row, x in enumerate([30, 30, -30, -30])] == [
        LIGHT.accent,
        LIGHT.accent,
        LIGHT.warning,
        LIGHT.paper,
    ]
    assert shown.colour(3, math.log10(1500), CYCLES) == LIGHT.accent
    assert shown.colour(math.log10(8000), math.log10(4000), CYCLES) == LIGHT.paper


def test_the_steps_are_those_of_the_chosen_subset(show):
    shown = show(with_study(ATLAS), "accuracy", "held-out", "l2")
    assert labels(shown, STEPS) == ["50.0%", "40.0%", "20.0%", "20.0%", "30.0%", "25.0%", "33.3%"]
    assert [shown.colour(5, row + 0.2, STEPS) for row in (2, 3)] == [LIGHT.accent, LIGHT.rule]
    assert shown.read_out(5, 3, STEPS).startswith("+ constant: 20.0% over 3, 95% interval 10.0 to 30.0")
    assert "no test of it" in show(with_study(ATLAS), "accuracy", "micro").text


def test_one_plot_can_be_drawn_alone_beside_the_scores(show):
    shown = show(with_study(ATLAS), "accuracy", "held-out", "steps")
    assert len(shown.figure.plots) == 1
    assert [row[1] for row in shown.panel("Steps").rows] == labels(shown, 0)
    assert ("+ constant", "20.0%", "0.976") in shown.panel("Steps").rows


def test_an_incomplete_study_says_what_it_lacks(show):
    shown = show(with_study(ATLAS, spmv=Outcome.TIMED_OUT), "accuracy", "held-out")
    assert "INCOMPLETE, since 1 of 3 is missing (1 timed out). The other 2 give 15.0%" in shown.text
    assert labels(shown, STEPS)[2:4] == ["20.0%", "1 of 3 missing"]
    assert labels(shown, ERRORS) == ["timed out"]
    assert "timed out (it broke)" in shown.read_out(0, 1, ERRORS)


def test_it_opens_on_the_held_out_half_while_only_that_is_complete(show):
    assert "INCOMPLETE" not in show(with_study(ATLAS, gemv=None), "accuracy").text
    assert "INCOMPLETE" in show(with_study(ATLAS, gemv=None), "accuracy", "all").text


def test_a_study_of_one_run_shows_that_step_and_no_other_workload(show):
    study = study_of(ATLAS)
    atlas = ATLAS.with_record(study_record(replace(study, runs=study.runs[3:4])))
    shown = show(atlas, "accuracy")
    assert "“Baseline”" in shown.text
    assert [row[0] for row in shown.figure.table().rows] == ["gemv"]
    assert labels(show(atlas, "accuracy", "constant"), ERRORS) == ["not simulated"]


def test_a_copied_study_names_its_own_card(show):
    shown = show(with_study(atlas_of(identity="fedcba"), of=ATLAS), "accuracy")
    assert "(0123456789abcdef), which is another card" in shown.text


BOTH = with_traced_study(with_study(ATLAS))


def test_the_traced_study_comes_first_and_marks_what_is_approximate(show):
    shown = show(BOTH, "accuracy")
    assert shown.text.splitlines()[1] == (
        "Over held-out operators (3), the mean absolute error with the whole export is 20.0% "
        "(95% interval 10.0 to 30.0), against 50.0% for the baseline."
    )
    assert [row[0] for row in shown.panel("Operators").rows] == ["norm", "rope", "spmv ~", "gemv"]
    assert "Approximate (~): spmv. No clusters. No multicast." in shown.text
    assert [row[0] for row in shown.panel("Steps").rows][:3] == [
        "Baseline",
        "Whole export",
        "Without the plug-in",
    ]
    assert "approximate" in shown.read_out(0, 0, ERRORS) and "It was built with -O3." in shown.text


@pytest.mark.parametrize("word", ["ptx", "l2", "micro", "llm"])
def test_a_word_of_the_ptx_study_still_reaches_it(show, word):
    assert "The PTX study was made" in show(BOTH, "accuracy", word).text


def test_reads_and_hit_rates_stand_beside_the_counters(show):
    shown = show(BOTH, "accuracy", "traffic")
    assert "25.0% for DRAM reads, 20.0% for L2 reads, 10.0 points for L1 hit rate" in shown.text
    assert shown.panel("Traffic").rows[0] == ("norm", "+25", "-20", "+10", "-28")
    assert shown.read_out(25, 35, 2) == "norm: L1 hit rate 25.0% on the card, and 35.0% simulated"
    table = shown.figure.table()
    row = dict(zip(table.columns, table.rows[2], strict=True))
    assert (row["card DRAM reads (B)"], row["constant DRAM reads (B)"]) == (32_000, 40_000)
    assert row["approximations"] == "No clusters. No multicast."


def test_a_refused_operator_leaves_the_traced_scores_incomplete(show):
    shown = show(with_traced_study(ATLAS, spmv=Outcome.REFUSED), "accuracy", "held-out")
    assert "INCOMPLETE, since 1 of 3 is missing (1 refused)" in shown.text
    assert "Against the counters" not in shown.text

"""How closely the simulator, configured from an atlas, matches the card."""

from PySide6.QtGui import QColor

from gematlas.app.views.accuracy.plots import (
    GUIDE,
    group_colour,
    plot_cycles,
    plot_errors,
    plot_steps,
    subset_title,
)
from gematlas.app.views.accuracy.tables import csv_table, scores_table, workloads_table
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import NothingToDrawError
from gematlas.app.views.reading import capitalised
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model.conditions import cautions_of
from gematlas.atlas_data.study.findings import shortfall
from gematlas.atlas_data.study.model import BASELINE, FULL_MODEL, STEPS, Group, Measurement, Study
from gematlas.atlas_data.study.origin import origin
from gematlas.atlas_data.study.scores import HELD_OUT, attempted_subsets, members, score
from gematlas.atlas_data.study.stored import read_study

_GROUPS = {
    Group.LLM: "LLM operators",
    Group.CLASSIC: "Classic kernels",
    Group.MICRO: "Microbenchmarks",
    Group.TRACE: "Traces",
}
_PLOTS = {
    "every": "Every plot",
    "summary": "Cycles and steps",
    "cycles": "Cycles",
    "steps": "Steps",
    "errors": "Error of each workload",
}
_WIDTH_FOR_EVERY_PLOT = 720
"""In fewer pixels, the names of the steps and of the workloads leave no room for their bars."""
_NO_CARD = "A hypothetical atlas has no card to compare the simulator with."
_HOW_TO = (
    "This atlas has no study of the simulator's accuracy yet. Time the workloads on its card, and then "
    "simulate them in Accel-Sim. The Accuracy page has buttons for both, and the commands are "
    "gematlas bench ATLAS and gematlas simulate ATLAS --accel-sim PATH --held-out."
)


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    study = read_study(atlas)
    if study is None or not study.runs:
        raise NothingToDrawError(_NO_CARD if atlas.card.hypothetical else _HOW_TO)
    subsets = attempted_subsets(study)
    ran = {run.step for run in study.runs}
    step = choices.pick("Step", STEPS, next(each for each in (FULL_MODEL, *STEPS) if each in ran))
    words = {name.replace("_", "-"): name for name in subsets}
    titles = {word: capitalised(subset_title(name)) for word, name in words.items()}
    subset = words[choices.pick("Workloads", titles, _fullest(study).replace("_", "-"))]
    shown = list(filter(study.attempted, members(study, subset)))

    plots = choices.pick("Plot", _PLOTS, "every" if figure.room >= _WIDTH_FOR_EVERY_PLOT else "summary")

    figure.card = study.basis.card
    figure.heading(f"the simulator against the card, {_model(step)}")
    # The held-out score is the test of the model, so it leads even if all workloads are drawn.
    leading = HELD_OUT if HELD_OUT in subsets and subset == "all" else subset
    for each in dict.fromkeys((leading, subset)):
        is_complete = score(study, step, each).complete
        if each == leading or not is_complete:
            figure.lead(_conclusion(study, step, each), warning=not is_complete)
        else:
            figure.note(_conclusion(study, step, each))
    if plots in ("every", "summary", "cycles"):
        plot_cycles(figure, study, step, shown)
    if plots in ("every", "summary", "steps"):
        plot_steps(figure, study, step, subset)
    if plots in ("every", "errors"):
        plot_errors(figure, study, step, shown)
    figure.panel(workloads_table(study, step, shown))
    figure.panel(scores_table(study, subset))
    if plots != "steps":
        _explain_workloads(figure, step, shown, has_bars=plots in ("every", "errors"))
    if plots in ("every", "summary", "steps"):
        figure.note("A step with a + adds to the one above it. Whiskers are 95% bootstrap intervals.")
    figure.note(f"{origin(atlas)} Simulator: {study.simulator or 'unknown'}. {study.method}")
    for caution in cautions_of(study.basis):
        figure.note(caution, strong=True)
    figure.table = lambda: csv_table(study, shown)


def _fullest(study: Study) -> str:
    """Returns "all", unless more steps are complete over the held-out half alone."""
    return max(
        ("all", HELD_OUT), key=lambda subset: sum(score(study, step, subset).complete for step in STEPS)
    )


def _model(step: str) -> str:
    return "with the full model" if step == FULL_MODEL else f"at the step “{STEPS[step]}”"


def _conclusion(study: Study, step: str, subset: str) -> str:
    scored, baseline = score(study, step, subset), score(study, BASELINE, subset)
    if not scored.complete:
        rest = f" The other {scored.count} give {scored.mape:.1f}% so far." if scored.count else ""
        return f"The score over {subset_title(subset)} is INCOMPLETE, since {shortfall(scored)}.{rest}"
    text = (
        f"Over {subset_title(subset)} ({scored.count}), the mean absolute error {_model(step)} is "
        f"{scored.mape:.1f}%"
    )
    if step != BASELINE and baseline.complete:
        text += f", against {baseline.mape:.1f}% for the baseline"
    calibrated = " The model was calibrated on such kernels, so this is no test of it." * (subset == "micro")
    return f"{text}.{calibrated}"


def _explain_workloads(figure: Figure, step: str, shown: list[Measurement], *, has_bars: bool) -> None:
    groups = dict.fromkeys(one.group for one in shown)
    entries = [(_GROUPS[each], [QColor(group_colour(figure.theme, each))]) for each in groups]
    if not all(one.held_out for one in shown):
        entries.append(("Hollow: not held out", [QColor(figure.theme.paper)]))
    if step != BASELINE and has_bars:
        entries.append(("Tick: the baseline's error", [QColor(figure.theme.ink)]))
    figure.legend(Swatches(entries))
    figure.note(f"Solid marks are held out, and hollow ones are not. Dashed lines mark errors of {GUIDE}%.")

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
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import NothingToDrawError
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.formats.as_csv import Table
from gematlas.atlas_data.model.conditions import cautions_of
from gematlas.atlas_data.study.findings import shortfall
from gematlas.atlas_data.study.model import BANDWIDTH, BASELINE, FULL_MODEL, STEPS, Group, Measurement, Study
from gematlas.atlas_data.study.origin import origin
from gematlas.atlas_data.study.scores import HELD_OUT, attempted_subsets, members, score
from gematlas.atlas_data.study.stored import read_study

_GROUPS = {
    Group.LLM: "LLM operators",
    Group.CLASSIC: "Classic kernels",
    Group.MICRO: "Microbenchmarks",
    Group.TRACE: "Traces",
}
_HOW_TO = (
    "This atlas has no study of the simulator's accuracy yet. Time the workloads on its card, and then "
    "simulate them in Accel-Sim. The Accuracy page has buttons for both, and the commands are "
    "gematlas bench ATLAS and gematlas simulate ATLAS --accel-sim PATH --held-out."
)


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    study = read_study(atlas)
    if study is None or not study.runs:
        raise NothingToDrawError(_HOW_TO)
    subsets = attempted_subsets(study)
    ran = {run.step for run in study.runs}
    step = choices.pick("Step", STEPS, next(each for each in (FULL_MODEL, *STEPS) if each in ran))
    words = {name.replace("_", "-"): name for name in subsets}
    titles = {word: _title(name) for word, name in words.items()}
    subset = words[choices.pick("Workloads", titles, _fullest(study).replace("_", "-"))]
    shown = list(filter(study.attempted, members(study, subset)))

    figure.card = study.basis.card
    model = "with the full model" if step == FULL_MODEL else f"at the step “{STEPS[step]}”"
    figure.heading(f"the simulator against the card, {model}")
    if HELD_OUT in subsets and subset == "all":
        _conclude(figure, study, step, HELD_OUT)
    _conclude(figure, study, step, subset)
    plot_cycles(figure, study, step, shown)
    plot_steps(figure, study, step, subset)
    plot_errors(figure, study, step, shown)
    _explain(figure, study, step, shown)
    figure.note(f"{origin(atlas)} Simulator: {study.simulator or 'unknown'}. {study.method}")
    for caution in cautions_of(study.basis):
        figure.note(caution, strong=True)
    figure.table = lambda: _table(study, shown)


def _fullest(study: Study) -> str:
    """Returns "all", unless more steps are complete over the held-out half alone."""
    return max(
        ("all", HELD_OUT), key=lambda subset: sum(score(study, step, subset).complete for step in STEPS)
    )


def _title(subset: str) -> str:
    title = subset_title(subset)
    return title[0].upper() + title[1:]


def _conclude(figure: Figure, study: Study, step: str, subset: str) -> None:
    scored = score(study, step, subset)
    if not scored.complete:
        rest = f" The other {scored.count} give {scored.mape:.1f}% so far." if scored.count else ""
        figure.lead(f"{_title(subset)}: INCOMPLETE, since {shortfall(scored)}.{rest}", warning=True)
        return
    text = f"{_title(subset)} ({scored.count}): mean absolute error {scored.mape:.1f}%"
    if scored.correlation is not None:
        text += f", correlation {scored.correlation:.3f}"
    for other in (BASELINE, BANDWIDTH):
        if other != step and (theirs := score(study, other, subset)).complete:
            text += f". {STEPS[other]}: {theirs.mape:.1f}%"
    calibrated = " The model was calibrated on such kernels, so this is no test of it." * (subset == "micro")
    figure.lead(f"{text}.{calibrated}")


def _explain(figure: Figure, study: Study, step: str, shown: list[Measurement]) -> None:
    groups = dict.fromkeys(one.group for one in shown)
    figure.legend(Swatches([(_GROUPS[each], [QColor(group_colour(figure.theme, each))]) for each in groups]))
    figure.note(
        f"Solid marks are held out, and hollow ones are not. Dashed lines mark errors of {GUIDE}%."
        + " A tick is the baseline's error." * (step != BASELINE)
        + " A step with a + adds to the one above it. Whiskers are 95% bootstrap intervals."
    )


def _table(study: Study, workloads: list[Measurement]) -> Table:
    columns = ["workload", "group", "held out", "card (cycles)", "spread (cycles)"]
    columns += [heading for step in STEPS for heading in (f"{step} (cycles)", f"{step} error (%)")]
    rows = [
        [one.name, one.group.value, one.held_out, one.cycles, one.spread]
        + [of(one, step) for step in STEPS for of in (study.predicted, study.error)]
        for one in workloads
    ]
    return Table("accuracy", columns, rows)

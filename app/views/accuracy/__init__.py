"""How closely the simulator, configured from an atlas, matches the card."""

from itertools import groupby
from operator import itemgetter

from PySide6.QtGui import QColor

from gematlas.app.views.accuracy.plots import (
    GUIDE,
    plot_cycles,
    plot_errors,
    plot_steps,
    subset_title,
    workload_colour,
)
from gematlas.app.views.accuracy.tables import csv_table, scores_table, workloads_table
from gematlas.app.views.accuracy.traffic import plot_traffic, traffic_conclusion, traffic_table
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.choices import Choices
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import NothingToDrawError
from gematlas.app.views.reading import capitalised
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model.conditions import cautions_of
from gematlas.atlas_data.study.findings import shortfall
from gematlas.atlas_data.study.model import (
    APPROXIMATE,
    BASELINE,
    FULL_MODEL,
    PTX,
    TRACED,
    Group,
    Measurement,
    Study,
    approximations_of,
)
from gematlas.atlas_data.study.origin import origin
from gematlas.atlas_data.study.scores import HELD_OUT, attempted_subsets, members, score
from gematlas.atlas_data.study.stored import modes_of, read_study
from gematlas.atlas_data.util.text import one_line

_STUDIES = {TRACED: ("traced", "Traced operators"), PTX: ("ptx", "Own kernels as PTX")}
"""The word and the title of each study."""
_GROUPS = {
    Group.LLM: "LLM operators",
    Group.CLASSIC: "Classic kernels",
    Group.MICRO: "Microbenchmarks",
    Group.TRACE: "Traces",
}
_WIDTH_FOR_EVERY_PLOT = 720
"""In fewer pixels, the names of the steps and of the workloads leave no room for their bars."""
_NO_CARD = "A hypothetical atlas has no card to compare the simulator with."
_HOW_TO = (
    "This atlas has no study of the simulator's accuracy yet. On its card, run gematlas bench ATLAS "
    "--counters and gematlas trace-operators -o operators.h5. Then run gematlas simulate ATLAS operators.h5 "
    "--accel-sim PATH --held-out, or press “Simulate operators” on the Accuracy page."
)


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    study = _pick_study(atlas, choices)
    ran, subsets = {run.step for run in study.runs}, _subsets(study)
    step = choices.pick("Step", study.steps, next(each for each in (FULL_MODEL, *study.steps) if each in ran))
    titles = {word: capitalised(subset_title(study, name)) for word, name in subsets.items()}
    subset = subsets[choices.pick("Workloads", titles, _fullest(study).replace("_", "-"))]
    shown = list(filter(study.attempted, members(study, subset)))
    plots = choices.pick(
        "Plot", _plots(study), "every" if figure.room >= _WIDTH_FOR_EVERY_PLOT else "summary"
    )

    figure.card = study.basis.card
    figure.heading(f"the simulator against the card, {_model(study, step)}")
    # The held-out score is the test of the model, so it leads even if all workloads are drawn.
    leading = HELD_OUT if HELD_OUT in subsets.values() and subset == "all" else subset
    for each in dict.fromkeys((leading, subset)):
        is_complete = score(study, step, each).complete
        if each == leading or not is_complete:
            figure.lead(_conclusion(study, step, each), warning=not is_complete)
        else:
            figure.note(_conclusion(study, step, each))
    if traffic := traffic_conclusion(study, step, subset):
        figure.note(traffic, strong=plots == "traffic")
    if plots in ("every", "summary", "cycles"):
        plot_cycles(figure, study, step, shown)
    if plots in ("every", "summary", "steps"):
        plot_steps(figure, study, step, subset)
    if plots in ("every", "errors"):
        plot_errors(figure, study, step, shown)
    if plots == "traffic":
        plot_traffic(figure, study, step, shown)
    _add_tables(figure, study, step, subset, shown)
    if plots != "steps":
        _explain_workloads(figure, study, step, shown, plots)
    if plots in ("every", "summary", "steps"):
        adds = "A step with a + adds to the one above it. " * ("l1" in study.steps or "l2" in study.steps)
        figure.note(f"{adds}Whiskers are 95% bootstrap intervals.")
    for names, some in groupby(approximations_of(shown).items(), key=itemgetter(1)):
        figure.note(one_line(f"Approximate ({APPROXIMATE}): {', '.join(names)}. {' '.join(dict(some))}"))
    sentences = origin(atlas, study.mode), study.libraries, f"Simulator: {study.build}", study.method
    figure.note(" ".join(filter(None, sentences)))
    for caution in cautions_of(study.basis):
        figure.note(caution, strong=True)
    figure.table = lambda: csv_table(study, shown)


def _pick_study(atlas: Atlas, choices: Choices) -> Study:
    """Prefers the traced study, unless a step or a subset is asked for that only the other has."""
    stored = (read_study(atlas, mode) for mode in modes_of(atlas))
    studies = {_STUDIES[study.mode][0]: study for study in stored if study and study.runs}
    if not studies:
        raise NothingToDrawError(_NO_CARD if atlas.card.hypothetical else _HOW_TO)
    asked = set(choices.words)
    default = max(studies, key=lambda word: len(asked & {*studies[word].steps, *_subsets(studies[word])}))
    return studies[choices.pick("Study", dict(_STUDIES[study.mode] for study in studies.values()), default)]


def _subsets(study: Study) -> dict[str, str]:
    return {name.replace("_", "-"): name for name in attempted_subsets(study)}


def _plots(study: Study) -> dict[str, str]:
    plots = {
        "every": "Every plot" if study.mode is PTX else "Cycles, steps and errors",
        "summary": "Cycles and steps",
        "cycles": "Cycles",
        "steps": "Steps",
        "errors": f"Error of each {study.mode.noun}",
    }
    return plots if study.mode is PTX else {**plots, "traffic": "Reads and hit rates"}


def _fullest(study: Study) -> str:
    """Returns "all", unless more steps are complete over one half alone."""
    halves = [half for half in (HELD_OUT, "tuning") if half in attempted_subsets(study)]
    candidates = ("all", *halves) if study.mode is TRACED else ("all", HELD_OUT)
    return max(candidates, key=lambda each: sum(score(study, step, each).complete for step in study.steps))


def _model(study: Study, step: str) -> str:
    if step == FULL_MODEL:
        return "with the full model" if study.mode is PTX else "with the whole export"
    return f"at the step “{study.steps[step]}”"


def _conclusion(study: Study, step: str, subset: str) -> str:
    scored, baseline = score(study, step, subset), score(study, BASELINE, subset)
    title = subset_title(study, subset)
    if not scored.complete:
        rest = f" The other {scored.count} give {scored.mape:.1f}% so far." if scored.count else ""
        return f"The score over {title} is INCOMPLETE, since {shortfall(scored)}.{rest}"
    over = f"Over {title} ({scored.count})" + " in PTX mode" * (study.mode is PTX and subset != "traces")
    text = f"{over}, the mean absolute error {_model(study, step)} is {scored.mape:.1f}%"
    if scored.interval and study.mode is TRACED:
        text += " (95% interval {:.1f} to {:.1f})".format(*scored.interval)
    if step != BASELINE and baseline.complete:
        text += f", against {baseline.mape:.1f}% for the baseline"
    calibrated = " The model was calibrated on such kernels, so this is no test of it." * (subset == "micro")
    return f"{text}.{calibrated}"


def _add_tables(figure: Figure, study: Study, step: str, subset: str, shown: list[Measurement]) -> None:
    figure.panel(workloads_table(study, step, shown))
    figure.panel(scores_table(study, subset))
    if any(study.traffic(one, step) for one in shown):
        figure.panel(traffic_table(study, step, shown))


def _explain_workloads(figure: Figure, study: Study, step: str, shown: list[Measurement], plots: str) -> None:
    colours = {_kind(study, one): workload_colour(figure.theme, one) for one in shown}
    entries = [(kind, [QColor(colour)]) for kind, colour in colours.items()]
    if not all(one.held_out for one in shown):
        entries.append(("Hollow: not held out", [QColor(figure.theme.paper)]))
        figure.note("Solid marks are held out, and hollow ones are not.")
    if step != BASELINE and plots in ("every", "errors"):
        entries.append(("Tick: the baseline's error", [QColor(figure.theme.ink)]))
    if any(one.approximations for one in shown) and plots in ("every", "errors"):
        entries.append((f"{APPROXIMATE} Approximate trace", []))
    figure.legend(Swatches(entries))
    if plots != "traffic":
        figure.note(f"Dashed lines mark errors of {GUIDE}%.")


def _kind(study: Study, workload: Measurement) -> str:
    if study.mode is PTX:
        return _GROUPS[workload.group]
    return "On tensor cores" if workload.tensor_cores else "Other operators"

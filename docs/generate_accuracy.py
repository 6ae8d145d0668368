"""Writes the figures of the traced study into methods/accuracy.md, from the bundled atlases."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.findings import shortfall
from gematlas.atlas_data.study.model import (
    APPROXIMATE,
    BANDWIDTH,
    BASELINE,
    CONTROLS,
    FULL_MODEL,
    TRACED,
    Measurement,
    Study,
    approximations_of,
)
from gematlas.atlas_data.study.scores import HELD_OUT, gain, mean_traffic_error, members, score, traffic_error
from gematlas.atlas_data.study.stored import read_study
from gematlas.atlas_data.study.traffic import QUANTITIES

PAGE = Path(__file__).parent / "methods" / "accuracy.md"
_START, _END = "<!-- Written by docs/generate_accuracy.py. -->", "<!-- The end of what it writes. -->"
_SUBSETS = {
    HELD_OUT: "Held out",
    "tuning": "Tuning",
    "all": "All",
    "tensor_cores": "Tensor cores",
    "large": "Testing L2",
}
_NO_STUDY = "No bundled atlas holds a traced study, so the export's error on traces is not known."


def current_page() -> str:
    studies = (read_study(atlas_files.load(name), TRACED) for name in atlas_files.bundled_names())
    study = next(filter(None, studies), None)
    block = "\n\n".join([_START, results(study) if study else _NO_STUDY, _END])
    return re.sub(f"(?s){re.escape(_START)}.*{re.escape(_END)}", lambda _: block, PAGE.read_text("utf-8"))


def results(study: Study) -> str:
    simulated = [step for step in study.steps if step != BANDWIDTH]
    subsets = [f"{title} ({len(members(study, subset))})" for subset, title in _SUBSETS.items()]
    quantities = [quantity.title for quantity in QUANTITIES.values()]
    parts = [
        _headline(study),
        _conditions(study),
        "MAPE of the cycles, and in brackets its 95% interval:",
        _table(["Step", *subsets], (_scores(study, step) for step in study.steps)),
        "Mean absolute error against the counters, on the held-out operators:",
        _table(["Step", *quantities], (_traffic(study, step) for step in simulated)),
        "Each operator's error. A negative one means that the simulator is too fast, or reads too little:",
        _table(
            ["Operator", "Half", "Card's cycles", "Baseline", "Whole export", "Whole export's DRAM reads"],
            (_operator(study, one) for one in sorted(study.workloads, key=lambda one: not one.held_out)),
        ),
    ]
    if approximations_of(study.workloads):
        parts.append(
            f"A {APPROXIMATE} marks an approximate trace. The Accuracy view's notes say what each lacks."
        )
    return "\n\n".join(parts)


def _headline(study: Study) -> str:
    whole = score(study, FULL_MODEL, HELD_OUT)
    if not whole.complete:
        rest = f" The other {whole.count} give {whole.mape:.1f}%." if whole.count else ""
        return f"The held-out score of the whole export is incomplete, since {shortfall(whole)}.{rest}"
    text = f"On the {whole.count} held-out operators, the whole export has a MAPE of **{whole.mape:.1f}%**."
    for step, title in ((BASELINE, "the baseline's"), (BANDWIDTH, "that of bytes over bandwidth")):
        if (gained := gain(study, FULL_MODEL, step, HELD_OUT)) and gained[1]:
            sign, side = (1, "below") if gained[0] >= 0 else (-1, "above")
            low, high = sorted(sign * end for end in gained[1])
            interval = f"{low:.0f} to {high:.0f}%".replace("-", "−")
            text += f"\nThat is {sign * gained[0]:.0f}% {side} {title} (95% interval {interval})."
    return text


def _conditions(study: Study) -> str:
    cycles = median(one.cycles for one in study.workloads if one.cycles)
    hours = sum(run.seconds for run in study.runs) / 3600
    return (
        f"The card is an {study.basis.card.title}, where the median operator takes {cycles:,.0f} cycles.\n"
        f"{study.libraries}\n"
        f"The {len(study.runs)} runs took {hours:.1f} hours in all. {study.note}"
    ).strip()


def _scores(study: Study, step: str) -> list[str]:
    cells = ["Control: " + study.steps[step].lower() if step in CONTROLS else study.steps[step]]
    for scored in (score(study, step, subset) for subset in _SUBSETS):
        interval = " ({:.1f} to {:.1f})".format(*scored.interval) if scored.interval else ""
        cells.append(f"{scored.mape:.1f}%{interval}" if scored.complete else f"{len(scored.missing)} missing")
    return cells


def _traffic(study: Study, step: str) -> list[str]:
    means = {each: mean_traffic_error(study, step, HELD_OUT, each) for each in QUANTITIES.values()}
    return [
        study.steps[step],
        *(each.amount(mean[0]) if mean else "incomplete" for each, mean in means.items()),
    ]


def _operator(study: Study, one: Measurement) -> list[str]:
    errors = {step: study.error(one, step) for step in (BASELINE, FULL_MODEL)}
    reads = traffic_error(study, one, FULL_MODEL, QUANTITIES["dram_read"])
    return [
        f"`{one.name}`" + f" {APPROXIMATE}" * bool(one.approximations),
        "Held out" if one.held_out else "Tuning",
        f"{one.cycles:,.0f}" if one.cycles else "",
        *(study.lack(one, step) if error is None else _signed(error) for step, error in errors.items()),
        "" if reads is None else _signed(reads),
    ]


def _signed(error: float) -> str:
    return f"{error:+.1f}%".replace("-", "−") if round(error, 1) else "0.0%"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")

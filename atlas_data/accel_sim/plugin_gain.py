"""Says, from a stored study, how much accuracy an export loses without the plug-in."""

from itertools import chain

from gematlas.atlas_data.accel_sim.export.notes import inert
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.model import FULL_MODEL, MODES, Study
from gematlas.atlas_data.study.scores import members, score, subset_title
from gematlas.atlas_data.study.stored import read_study

_INTRODUCTION = """\
## Without the plug-in

The configs run alone, but then lack all that is listed under "What the options cannot express".
"""
_STEPS = (FULL_MODEL, "stock")
_SHOWN_SUBSETS = ("held_out", "tuning", "llm", "traces")


def without_the_plugin(atlas: Atlas) -> str:
    """Writes the section for NOTES.md. An atlas with no such study quotes a bundled one, and says so."""
    bundled = (atlas_files.load(name) for name in atlas_files.bundled_names())
    for source, mode in ((source, mode) for source in chain([atlas], bundled) for mode in MODES):
        study = read_study(source, mode)
        if study and (rows := _rows(study)):
            caveat = (
                "" if source is atlas else "No study was made with this atlas, so its own errors may differ. "
            )
            lines = [
                f"{caveat}These are the mean absolute errors of simulated cycles in a study of "
                f"{study.made[:10]}, against {inert(study.basis.card.title)}. It used the export and the "
                "plug-in of that date, with the export's own core model.",
                "",
                "| Kernels | With the plug-in | Without it |",
                "|---|---|---|",
                *rows,
            ]
            return _INTRODUCTION + "\n".join(lines) + "\n"
    return f"{_INTRODUCTION}No study has measured how much accuracy that costs.\n"


def _rows(study: Study) -> list[str]:
    rows = []
    for subset in filter(study.mode.subsets.__contains__, _SHOWN_SUBSETS):
        scores = [score(study, step, subset) for step in _STEPS]
        if all(each.complete for each in scores):
            title = f"{len(members(study, subset))} {subset_title(study, subset)}"
            rows.append(f"| {title} | {scores[0].mape:.1f}% | {scores[1].mape:.1f}% |")
    return rows

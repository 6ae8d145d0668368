"""Counts the values of an Accel-Sim export by origin, for the terminal and the window."""

import re
from collections import Counter
from collections.abc import Mapping

from gematlas.atlas_data.accel_sim.export.options import Origin
from gematlas.atlas_data.accel_sim.export.plugin.params import PARAMS_FILE

# A value is counted by the first origin in its comment, which is that of its main fact.
_VALUE = re.compile(r"^-?([^\s#]+) .*? # (\w+)( \(\w+\))?: (.*)", re.MULTILINE)
_TABLE_ROW = re.compile(r"\.[0-9]+$")
_NOT_VALUES = ("format", "parts")
_PHRASES = {
    Origin.MEASURED: "measured",
    Origin.HYPOTHETICAL: "hypothetical",
    Origin.DRIVER: "from the driver",
    Origin.CALIBRATED: "calibrated",
    Origin.ASSUMED: "assumed",
    "base": "from the base",
}
_ALWAYS_SHOWN = (Origin.MEASURED, Origin.ASSUMED)


def export_summary(files: Mapping[str, str]) -> list[str]:
    """Says in sentences how much of an export is measured. There are none for the other formats."""
    if "gpgpusim.config" not in files:
        return []
    texts = {"The configs have": files["gpgpusim.config"] + files["trace.config"]}
    if PARAMS_FILE in files:
        texts["The plug-in's parameters have"] = files[PARAMS_FILE]
    sentences = [f"{subject} {_counts(text)}." for subject, text in texts.items()]
    if lacking := set(re.findall(r"\((\S+) is (?:inconclusive|not probed)\)", "".join(texts.values()))):
        findings = "1 finding is" if len(lacking) == 1 else f"{len(lacking)} findings are"
        sentences.append(f"{findings} inconclusive or not probed. NOTES.md says what is assumed instead.")
    return sentences


def _counts(text: str) -> str:
    values = [found for found in _VALUE.findall(text) if found[0] not in _NOT_VALUES]
    # The numbered rows of one table count as one value.
    counts = Counter({_TABLE_ROW.sub("", name): origin for name, origin, _, _ in values}.values())
    phrases = dict(_PHRASES)
    if any(mark for _, _, mark, _ in values):
        phrases[Origin.MEASURED] = "measured on a twin"
    shown = [
        f"{counts[key]} {phrase}" for key, phrase in phrases.items() if counts[key] or key in _ALWAYS_SHOWN
    ]
    return f"{counts.total()} values: {', '.join(shown)}"

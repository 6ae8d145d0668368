"""Definitions for tool tips, and the warning about an atlas that was not measured on a card."""

import re
from textwrap import shorten

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.glossary import define
from gematlas.atlas_data.util.text import one_line

_JARGON = ("FBP", "TPC", "GPC", "GCC", "TLB", "MAPE", "Twin", "Hypothetical", "Held out", "Carve-out")
"""The glossary's terms that a tool tip defines wherever they occur."""
_PATTERNS = {term: re.compile(rf"\b{term.replace(' ', '[ -]')}s?\b", re.IGNORECASE) for term in _JARGON}
_MAX_EDITS_LENGTH = 240
"""About two lines of the banner."""


def definitions_in(text: str) -> str:
    """Returns one line of the glossary for each technical term that occurs in the text."""
    return "\n".join(f"{term}: {define(term)}" for term, found in _PATTERNS.items() if found.search(text))


def origin_warning(atlas: Atlas) -> str:
    """Says that an atlas is simulated or hypothetical. It is empty for the measurements of a real card."""
    sentences = []
    if atlas.card.hypothetical:
        sentences.append(f"Hypothetical: this card does not exist. {_describe_edits(atlas)}".strip())
    if atlas.card.simulated:
        sentences.append("Simulated: these findings come from a software twin, not from a card.")
    return " ".join(sentences)


def _describe_edits(atlas: Atlas) -> str:
    # Few atlases are hypothetical, so the window starts without this import.
    from gematlas.atlas_data.analysis.what_if import changes, editable

    labels = {setting.key: setting.label for setting in editable(atlas)}
    edits = [f"{labels.get(key, schema.label_of(key))} to {text}" for key, text in changes(atlas).items()]
    return (
        shorten(one_line(f"It was made by setting {', '.join(edits)}."), _MAX_EDITS_LENGTH, placeholder="…")
        if edits
        else ""
    )

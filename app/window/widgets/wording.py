"""Definitions for tool tips, and the warning about an atlas that was not measured on a card."""

import re

from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.glossary import define

_JARGON = ("FBP", "TPC", "GPC", "GCC", "TLB", "MAPE", "Twin", "Hypothetical", "Held out", "Carve-out")
"""The glossary's terms that a tool tip defines wherever they occur."""
_PATTERNS = {term: re.compile(rf"\b{term.replace(' ', '[ -]')}s?\b", re.IGNORECASE) for term in _JARGON}


def definitions_in(text: str) -> str:
    """Returns one line of the glossary for each technical term that occurs in the text."""
    return "\n".join(f"{term}: {define(term)}" for term, found in _PATTERNS.items() if found.search(text))


def origin_warning(card: Card) -> str:
    """Says that an atlas is simulated or hypothetical. It is empty for the measurements of a real card."""
    sentences = []
    if card.hypothetical:
        sentences.append("Hypothetical: this atlas describes an edited card, which does not exist.")
    if card.simulated:
        sentences.append("Simulated: these findings come from a software twin, not from a card.")
    return " ".join(sentences)

"""Rewrites messages for the window, where a finding or a probe goes by its title and not by its key."""

import re

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.glossary import define

_JARGON = ("FBP", "TPC", "GPC", "GCC", "TLB", "MAPE", "Twin", "Hypothetical", "Held out", "Carve-out")
"""The glossary's terms that a tool tip defines wherever they occur."""
_PATTERNS = {term: re.compile(rf"\b{term.replace(' ', '[ -]')}s?\b", re.IGNORECASE) for term in _JARGON}
_DOTTED_NAME = re.compile(r"(?<![\w/\\.=-])[a-z][a-z0-9_]*(?:\.\w+)+(?![\w/\\=-]|\.\w)")
"""Matches what may be a finding's key, but not a part of a path or of a command's KEY=VALUE."""
_CODE = re.compile(r"`([^`\n]+)`")


def definitions_in(text: str) -> str:
    """Returns one line of the glossary for each technical term that occurs in the text."""
    return "\n".join(f"{term}: {define(term)}" for term, found in _PATTERNS.items() if found.search(text))


def probe_title(name: str) -> str:
    """Returns a probe's title, or the name itself if no probe has it."""
    # The probes are imported late, because importing them takes longer than showing the first page.
    from gematlas.engine.probes.catalogue import PROBES

    return PROBES[name].title if name in PROBES else name


def plain_message(text: str) -> str:
    """Replaces the keys and probe names in a message by their titles, and its backticks by quotes."""
    text = _CODE.sub(lambda code: f"“{probe_title(code[1]) if code[1].isidentifier() else code[1]}”", text)
    return _DOTTED_NAME.sub(lambda name: schema.label_of(name[0]), text)


def in_words(name: str) -> str:
    """Turns the name of a parameter or a condition into a label."""
    words = [word.upper() if word in ("sm", "gpc", "l1", "l2") else word for word in name.split("_")]
    text = " ".join(words)
    return text[:1].upper() + text[1:]


def origin_warning(card: Card) -> str:
    """Says that an atlas is simulated or hypothetical. It is empty for the measurements of a real card."""
    sentences = []
    if card.hypothetical:
        sentences.append("Hypothetical: this atlas describes an edited card, which does not exist.")
    if card.simulated:
        sentences.append("Simulated: these findings come from a software twin, not from a card.")
    return " ".join(sentences)

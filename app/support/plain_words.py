"""Rewrites messages for the window, figures and the report, where findings and probes go by their titles."""

import re

from gematlas.atlas_data.model import schema

_DOTTED_NAME = re.compile(r"(?<![\w/\\.=-])[a-z][a-z0-9_]*(?:\.\w+)+(?![\w/\\=-]|\.\w)")
"""Matches what may be a finding's key, but not a part of a path or of a command's KEY=VALUE."""
_CODE = re.compile(r"`([^`\n]+)`")
_ACRONYM = re.compile(r"l[0-9]|sm|tpc|gpc|gcc|tlb|dram|fbp|cuda|nvrtc|mig|mps")
_SPELLINGS = {"const": "constant", "sms": "SMs", "mhz": "(MHz)", "cupy": "CuPy", "gematlas": "GemAtlas"}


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
    """Turns a stored name, such as `sm_clock_mhz` or `const.l1.fresh_cycles`, into a label."""
    words = (word.upper() if _ACRONYM.fullmatch(word) else word for word in re.split("[._]", name))
    text = " ".join(_SPELLINGS.get(word, word) for word in words)
    return text[:1].upper() + text[1:]

"""Tells a mistyped option from one that a fork has added."""

import re
from difflib import get_close_matches
from functools import lru_cache

from gematlas.atlas_data.accel_sim.check.catalogue import OPTIONS, Dialect

_MAX_TYPOS = 2
"""With a third edit, forks' names such as `gpgpu_num_ray_units` would match the simulator's own."""
_LONG_WORD = 6
"""Two edits turn a shorter word into another word, such as `rt` into `int`."""


def _words(name: str) -> tuple[str, ...]:
    """Splits a name into words, without the prefix `gpgpu`, which the simulator uses inconsistently."""
    words = [word.replace("num", "n") for word in re.split("[-_:]+", name.lower()) if word]
    return tuple(words[1:] if words[:1] == ["gpgpu"] else words)


_BY_WORDS = {_words(name): name for name in OPTIONS[Dialect.TWO]}
_BY_LETTERS = {"".join(words): name for words, name in _BY_WORDS.items()}
_BY_SPELLING = {name.lower(): name for name in OPTIONS[Dialect.TWO]}
_LONGEST_NAME = max(map(len, _BY_SPELLING))


@lru_cache(maxsize=1024)
def likely_meant(name: str) -> str | None:
    """Returns the simulator's option that an unknown name is probably a slip for, if there is one."""
    if len(name) > _LONGEST_NAME + _MAX_TYPOS:
        return None
    words = _words(name)
    if same := _BY_LETTERS.get("".join(words)):
        return same
    for spelling in get_close_matches(name.lower(), _BY_SPELLING, cutoff=0.8):
        if _is_typo(name.lower(), spelling):
            return _BY_SPELLING[spelling]
    one_word_longer = [
        known
        for longer, known in _BY_WORDS.items()
        if len(longer) == len(words) + 1 > 2
        and any(longer[:at] + longer[at + 1 :] == words for at in range(len(longer)))
    ]
    return one_word_longer[0] if len(one_word_longer) == 1 else None


def _is_typo(typed: str, known: str) -> bool:
    # A name that differs only in a number, such as `gpgpu_cache:il0`, is another level or unit.
    if re.sub("[0-9]", "0", typed) == re.sub("[0-9]", "0", known):
        return False
    typed_words, known_words = re.split("[-_:]", typed), re.split("[-_:]", known)
    if len(typed_words) != len(known_words):
        return _edit_distance(typed, known) == 1
    edits = [(_edit_distance(one, other), other) for one, other in zip(typed_words, known_words, strict=True)]
    return sum(count for count, _ in edits) <= _MAX_TYPOS and all(
        count <= 1 or len(word) >= _LONG_WORD for count, word in edits
    )


def _edit_distance(one: str, other: str) -> int:
    """Counts the insertions, deletions, substitutions and swaps of neighbours between two strings."""
    rows = [list(range(len(other) + 1))]
    for i, letter in enumerate(one, start=1):
        row = [i]
        for j, wanted in enumerate(other, start=1):
            row.append(min(row[-1] + 1, rows[-1][j] + 1, rows[-1][j - 1] + (letter != wanted)))
            if i > 1 and j > 1 and (letter, one[i - 2]) == (other[j - 2], wanted):
                row[-1] = min(row[-1], rows[-2][j - 2] + 1)
        rows.append(row)
    return rows[-1][-1]

"""The notation for access sequences in one cache set, such as `A B store:A@far C A?`.

docs/methods/replay-and-verify.md has the grammar. The same sequence runs on a card, a twin and a bare policy.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from string import ascii_uppercase
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.text import as_typed

MAX_ACCESSES = 4000
"""The limit on the length of a sequence, because a card stages all of it in shared memory."""
MAX_CHARACTERS = 25 * MAX_ACCESSES
"""This leaves room for an operation, an SM and an outcome on every access."""
MAX_NESTING = 16
MAX_MARKS = 8
"""Each bracket and each mark is a pass over its accesses, so these two limits bound the time to parse."""

Table = NDArray[Any]
TABLE_FIELDS = ("line", "op", "sm", "mirrored")

_TOO_LONG = f"a sequence has at most {MAX_ACCESSES} accesses"
_OPERATIONS = {
    "load": Op.LOAD,
    "store": Op.STORE,
    "atomic": Op.ATOMIC,
    "discard": Op.DISCARD,
    "evict_first": Op.EVICT_FIRST,
    "evict_last": Op.EVICT_LAST,
}
_SHORT = {"ld": "load", "st": "store", "atom": "atomic", "first": "evict_first", "last": "evict_last"}
_LINE = r"[A-Za-z][0-9]{0,4}|[0-9]{1,6}"
_TOKEN = re.compile(
    rf"""(?P<gap>[\s,;]+)
    | (?P<open>[(\[])
    | (?P<op>[A-Za-z_][A-Za-z_-]+)\s*:\s*
    | (?P<word>(?![A-Z]+(?![A-Za-z_]))[A-Za-z_]{{2,}}|(?<![A-Z])(?i:{"|".join([*_OPERATIONS, *_SHORT])})\b)
    | (?: (?P<close>[)\]]) | (?P<line>{_LINE})(?![0-9])
        (?:'?(?:\.\.+|…)(?P<last>{_LINE})(?![0-9]))? )
      (?P<marks>(?:['?+-]|\s*@\s*\w*|\s+\?|\s*[*×]\s*[0-9]*)*)""",
    re.VERBOSE,
)
_BARE_LINE = re.compile(rf"(?:{_LINE})(?![0-9+-])")
_MARK = re.compile(r"['?+-]|@\s*\w*|[*×]\s*[0-9]*")


class SequenceError(GemAtlasError):
    """A sequence cannot be read, or asks for what its cache cannot do."""


class AnySm(IntEnum):
    """Stands in for an SM's number: any SM of the lines' home partition, or any SM of the other one."""

    NEAR = -1
    FAR = -2


class Access(NamedTuple):
    line: int
    op: Op = Op.LOAD
    sm: int = AnySm.NEAR
    mirrored: bool = False
    """Whether the line's home is the far set that holds the copies of the other lines."""
    timed: bool = False
    expected: bool | None = None
    """Whether the sequence's author expects a hit."""

    @property
    def returns_data(self) -> bool:
        return self.op not in (Op.STORE, Op.DISCARD)

    def __str__(self) -> str:
        op = "" if self.op is Op.LOAD else f"{self.op.name.lower()}:"
        sm = {AnySm.NEAR.value: "", AnySm.FAR.value: "@far"}.get(self.sm, f"@{self.sm}")
        outcome = {None: "?" * self.timed, True: "+", False: "-"}[self.expected]
        return op + line_name(self.line) + "'" * self.mirrored + sm + outcome


def line_name(line: int) -> str:
    """Names the lines A to Z, then A1 to Z1, and so on."""
    suffix, letter = divmod(line, len(ascii_uppercase))
    return f"{ascii_uppercase[letter]}{suffix or ''}"


def spell(lines: Iterable[int], hits: Iterable[bool]) -> str:
    """Writes loads with their outcomes as `parse` reads them: `A- B- A+`."""
    return " ".join(str(Access(int(n), expected=bool(hit))) for n, hit in zip(lines, hits, strict=True))


def parse(text: str) -> list[Access]:
    """Reads a sequence, or raises SequenceError with the position of the mistake marked."""
    if len(text) > MAX_CHARACTERS:
        _fail(text, MAX_CHARACTERS, f"{_TOO_LONG} and {MAX_CHARACTERS:,} characters")
    text = as_typed(text)
    if run := re.search(f"(?<![A-Z])[A-Z]{{{MAX_ACCESSES + 1}}}", text):
        _fail(text, run.end() - 1, _TOO_LONG)
    spellings: dict[int, str] = {}
    groups: list[tuple[int, Op | None, list[Access]]] = [(0, None, [])]
    op: Op | None = None
    for token in _tokens(text):
        if op is not None and not (token["open"] or token["line"]):
            _fail(text, token.start(), "an operation needs a line after it, as in store:A")
        if token["op"]:
            op = _operation(text, token)
        elif token["word"]:
            _fail(text, token.start(), _explain_word(token["word"]))
        elif token["open"]:
            if len(groups) > MAX_NESTING:
                _fail(text, token.start(), f"brackets can be nested at most {MAX_NESTING} deep")
            groups.append((token.start(), op, []))
            op = None
        elif not token["gap"]:
            if token["close"] and len(groups) == 1:
                _fail(text, token.start(), "this bracket closes nothing")
            if token["line"]:
                _check_spelling(text, token, spellings)
            opened, op, found = groups.pop() if token["close"] else (0, op, _lines(text, token))
            if not found:
                _fail(text, opened, "these brackets are empty")
            if op is not None:
                found = [access._replace(op=op) if access.op is Op.LOAD else access for access in found]
            groups[-1][2].extend(_apply_marks(text, token, found))
            op = None
            if sum(len(group[2]) for group in groups) > MAX_ACCESSES:
                _fail(text, token.start(), _TOO_LONG)
    if op is not None:
        _fail(text, len(text), "an operation needs a line after it, as in store:A")
    if len(groups) > 1:
        _fail(text, groups[-1][0], "this bracket is never closed")
    if not groups[0][2]:
        raise SequenceError('The sequence is empty. Letters are lines of one set, as in "A B A C A?".')
    return groups[0][2]


def _tokens(text: str) -> Iterator[re.Match[str]]:
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            _fail(text, position, "expected a line, such as A, B1 or 7")
        yield token
        position = token.end()


def _operation(text: str, token: re.Match[str]) -> Op:
    name = token["op"].lower().replace("-", "_")
    name = _SHORT.get(name, name)
    if name not in _OPERATIONS:
        _fail(text, token.start(), f"there is no operation {token['op']}; there are {', '.join(_OPERATIONS)}")
    return _OPERATIONS[name]


def _explain_word(word: str) -> str:
    if word.lower() in _OPERATIONS or word.lower() in _SHORT:
        return f"an operation is joined to its line by a colon, as in {word.lower()}:A"
    return f"{word} is not a line; a line is one letter, and only capitals may be run together"


def _number(name: str) -> int:
    if name.isdigit():
        return int(name)
    return ascii_uppercase.index(name[0].upper()) + len(ascii_uppercase) * int(name[1:] or 0)


def _check_spelling(text: str, token: re.Match[str], spellings: dict[int, str]) -> None:
    """Refuses text that would parse as lines but was meant differently, such as
    `0x80`, `3A`, `(A B)x3`, `1,024`, `A A0`."""
    for part in filter(token.group, ("line", "last")):
        name, place = token[part], token.start(part)
        if re.fullmatch("x[0-9]+", name) and re.search(r"([A-Z)\]]\s*|[A-Za-z0-9])$", text[:place]):
            _fail(text, place, "write * for a repeat, as in (A B)*3; a line is a letter or a decimal number")
        if re.fullmatch("0[0-9]+", name):
            _fail(text, place, "a line's number has no leading 0 and no thousands separator")
        if name.isdigit() != next(iter(spellings.values()), name).isdigit():
            _fail(text, place, "name the lines by letters or by numbers, not both; a repeat is A*3")
        if (earlier := spellings.setdefault(_number(name), name)).upper() != name.upper():
            _fail(text, place, f"{name} is the same line as {earlier}; spell it one way")


def _lines(text: str, token: re.Match[str]) -> list[Access]:
    first, last = _number(token["line"]), _number(token["last"] or token["line"])
    if token["marks"] == "-" and _BARE_LINE.match(text, token.end()):
        _fail(text, token.start("marks"), "write A..D for a range, or A- D for a miss and then a load")
    if abs(last - first) >= MAX_ACCESSES:
        _fail(text, token.start(), _TOO_LONG)
    step = 1 if last >= first else -1
    return [Access(line) for line in range(first, last + step, step)]


def _apply_marks(text: str, token: re.Match[str], found: list[Access]) -> list[Access]:
    """Applies the marks that follow a line, a range or a group."""
    for count, mark in enumerate(_MARK.finditer(token["marks"]), 1):
        place, sign, rest = token.start("marks") + mark.start(), mark[0][0], mark[0][1:].strip()
        if count > MAX_MARKS:
            _fail(text, place, f"at most {MAX_MARKS} marks can follow a line or a bracket")
        if sign in "*×":
            if not 0 < len(rest) < 10 or not 0 < int(rest) * len(found) <= MAX_ACCESSES:
                _fail(
                    text,
                    place,
                    f"* needs a count from 1 up, and a sequence has at most {MAX_ACCESSES} accesses",
                )
            found = found * int(rest)
        elif sign == "@":
            found = [access._replace(sm=_sm(text, place, rest)) for access in found]
        elif sign in "'":
            found = [access._replace(mirrored=True) for access in found]
        else:
            if not any(access.returns_data for access in found):
                _fail(text, place, "stores and discards wait for no data, so they neither hit nor miss")
            expected = None if sign == "?" else sign == "+"
            found = [a._replace(timed=True, expected=expected) if a.returns_data else a for a in found]
    return found


def _sm(text: str, place: int, name: str) -> int:
    if name.upper() in AnySm.__members__:
        return AnySm[name.upper()]
    number = re.fullmatch(r"(?:sm)?([0-9]{1,4})", name.lower())
    if number is None:
        _fail(text, place, "after @ comes near, far or the number of an SM")
    return int(number[1])


def _fail(text: str, place: int, problem: str) -> NoReturn:
    start = max(place - 50, 0)
    shown = "".join(c if c.isprintable() else " " for c in text[start : place + 25])
    raise SequenceError(
        f"In the sequence, at character {place + 1}: {problem}.\n  {shown}\n  {'^':>{place - start + 1}}"
    )


def as_table(sequences: Iterable[Sequence[Access]]) -> Table:
    """Returns an array of `TABLE_FIELDS` × sequence × access. Short sequences are padded with CONTROL."""
    rows = [[access[: len(TABLE_FIELDS)] for access in sequence] for sequence in sequences]
    length = max(map(len, rows))
    padded = [row + [(0, Op.CONTROL, AnySm.NEAR, False)] * (length - len(row)) for row in rows]
    return np.ascontiguousarray(np.moveaxis(np.array(padded, np.int32), 2, 0))


def is_far(table: Table) -> NDArray[np.bool_]:
    """Returns whether each access comes from outside its line's home partition.

    The SMs must be given as NEAR or FAR.
    """
    return np.asarray((table[2] == AnySm.FAR) != table[3].astype(bool))

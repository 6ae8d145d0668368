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

LONGEST = 4000
"""Accesses in a sequence: a card stages the whole of it in shared memory."""

Table = NDArray[Any]
TABLE_FIELDS = ("line", "op", "sm", "mirrored")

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


class Side(IntEnum):
    """Stands in for an SM's number: any SM of the lines' home partition, or of the other."""

    NEAR = -1
    FAR = -2


class Access(NamedTuple):
    line: int
    op: Op = Op.LOAD
    sm: int = Side.NEAR
    mirrored: bool = False
    """The line is at home in the far set where the others' copies land."""
    timed: bool = False
    expected: bool | None = None
    """Whether the writer says that it hits."""

    @property
    def returns_data(self) -> bool:
        return self.op not in (Op.STORE, Op.DISCARD)

    def __str__(self) -> str:
        op = "" if self.op is Op.LOAD else f"{self.op.name.lower()}:"
        sm = {Side.NEAR.value: "", Side.FAR.value: "@far"}.get(self.sm, f"@{self.sm}")
        outcome = {None: "?" * self.timed, True: "+", False: "-"}[self.expected]
        return op + line_name(self.line) + "'" * self.mirrored + sm + outcome


def line_name(line: int) -> str:
    """A to Z, then A1 to Z1, and so on."""
    lap, letter = divmod(line, len(ascii_uppercase))
    return f"{ascii_uppercase[letter]}{lap or ''}"


def spell(lines: Iterable[int], hits: Iterable[bool]) -> str:
    """Loads with their outcomes, as `parse` reads them: `A- B- A+`."""
    return " ".join(str(Access(int(n), expected=bool(hit))) for n, hit in zip(lines, hits, strict=True))


def parse(text: str) -> list[Access]:
    """Raises SequenceError, with the place marked."""
    text = as_typed(text)
    spellings: dict[int, str] = {}
    groups: list[tuple[int, Op | None, list[Access]]] = [(0, None, [])]
    op: Op | None = None
    for token in _tokens(text):
        if op is not None and not (token["open"] or token["line"]):
            _fail(text, token.start(), "an operation needs a line after it, as in store:A")
        if token["op"]:
            op = _operation(text, token)
        elif token["word"]:
            _fail(text, token.start(), _about_word(token["word"]))
        elif token["open"]:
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
            groups[-1][2].extend(_marked(text, token, found))
            op = None
            if sum(len(group[2]) for group in groups) > LONGEST:
                _fail(text, token.start(), f"a sequence has at most {LONGEST} accesses")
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


def _about_word(word: str) -> str:
    if word.lower() in _OPERATIONS or word.lower() in _SHORT:
        return f"an operation is joined to its line by a colon, as in {word.lower()}:A"
    return f"{word} is not a line; a line is one letter, and only capitals may be run together"


def _number(name: str) -> int:
    if name.isdigit():
        return int(name)
    return ascii_uppercase.index(name[0].upper()) + len(ascii_uppercase) * int(name[1:] or 0)


def _check_spelling(text: str, token: re.Match[str], spellings: dict[int, str]) -> None:
    """Refuses what reads as lines but was meant otherwise: `0x80`, `3A`, `(A B)x3`, `1,024`, `A A0`."""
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
    if abs(last - first) >= LONGEST:
        _fail(text, token.start(), f"a sequence has at most {LONGEST} accesses")
    step = 1 if last >= first else -1
    return [Access(line) for line in range(first, last + step, step)]


def _marked(text: str, token: re.Match[str], found: list[Access]) -> list[Access]:
    """Applies the marks that follow a line, a range or a group."""
    for mark in _MARK.finditer(token["marks"]):
        place, sign, rest = token.start("marks") + mark.start(), mark[0][0], mark[0][1:].strip()
        if sign in "*×":
            if not 0 < len(rest) < 10 or not 0 < int(rest) * len(found) <= LONGEST:
                _fail(
                    text, place, f"* needs a count from 1 up, and a sequence has at most {LONGEST} accesses"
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
    if name.upper() in Side.__members__:
        return Side[name.upper()]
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
    """Field × sequence × access, with the fields of `TABLE_FIELDS`. Short sequences end in CONTROL."""
    rows = [[access[: len(TABLE_FIELDS)] for access in sequence] for sequence in sequences]
    length = max(map(len, rows))
    padded = [row + [(0, Op.CONTROL, Side.NEAR, False)] * (length - len(row)) for row in rows]
    return np.ascontiguousarray(np.moveaxis(np.array(padded, np.int32), 2, 0))


def is_far(table: Table) -> NDArray[np.bool_]:
    """Whether each access comes from outside its line's home partition. SMs must be given as sides."""
    return np.asarray((table[2] == Side.FAR) != table[3].astype(bool))

"""Splits a config file into the words that its author meant, and reports where the simulator sees others.

The simulator takes bytes. It cuts each line at `#`, splits the rest at ASCII white space, and joins the
words from one that starts with a double quote to one that ends with it, across lines.
"""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.check.problems import ConfigError, Effect, Place, Problem, Rule, Severity
from gematlas.atlas_data.util import text_files
from gematlas.atlas_data.util.text import plain
from gematlas.atlas_data.util.text_files import LINE_END, TextFileError

_MAX_BYTES = 1 << 20
_RESAVE = "Save it as UTF-8 without a byte order mark."


class Word(NamedTuple):
    text: str
    line: int
    last_line: int


def read_bytes(path: Path) -> bytes:
    try:
        return text_files.read_bytes(path, _MAX_BYTES)
    except TextFileError as error:
        raise ConfigError(str(error)) from error


class ConfigFile:
    """One file, with its lines as an editor shows them and the words in them."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        self.problems: list[Problem] = []
        text = self._decode(content)
        self.lines = LINE_END.split(text)
        self._check_line_endings(text)
        self.words = list(self._join_quotes(list(self._split())))

    def _report(self, line: int, rule: Rule, message: str, effect: Effect = Effect.CRASH) -> None:
        self.problems.append(Problem(Place(self.name, line), Severity.ERROR, effect, rule, "", message))

    def _decode(self, content: bytes) -> str:
        try:
            text, encoding, marked = text_files.decode(content, self.name)
        except TextFileError as error:
            raise ConfigError(f"{self.name} is not a text file, so it is no config.") from error
        if encoding.startswith(("UTF-16", "UTF-32")):
            message = f"The file is {encoding}, which the simulator cannot read."
            self._report(1, Rule.ENCODING, f"{message} {_RESAVE}")
        elif marked:
            message = "The file starts with a byte order mark, which the simulator takes for an option."
            self._report(1, Rule.ENCODING, f"{message} {_RESAVE}")
        return text

    def _check_line_endings(self, text: str) -> None:
        """Finds a lone carriage return, which ends a line in an editor but not a comment in the simulator."""
        for comment in re.finditer(r"#[^\n]*", text):
            if re.search(r"\r\s*[^#\s]", comment[0]):
                message = (
                    "This comment ends in a carriage return alone. The simulator reads on to the next line "
                    "feed, and ignores the options on the way. Save the file with LF line endings."
                )
                line = len(LINE_END.split(text[: comment.start()]))
                self._report(line, Rule.LINE_ENDINGS, message, Effect.MISLEADS)
                return

    def _split(self) -> Iterator[Word]:
        for number, line in enumerate(self.lines, start=1):
            code = line.partition("#")[0]
            odd = {character: meant for character in code if (meant := plain(character)) != character}
            if odd:
                names = ", ".join(f"U+{ord(c):04X} {unicodedata.name(c, '(control)').lower()}" for c in odd)
                message = f"This line holds {names}. The simulator knows only ASCII: type the line again."
                self._report(number, Rule.LOOKALIKE, message)
            for word in code.translate(str.maketrans(odd)).split():
                yield Word(word, number, number)

    def _join_quotes(self, words: list[Word]) -> Iterator[Word]:
        index = 0
        while index < len(words):
            first, last = words[index], index
            if not first.text.startswith('"'):
                yield first
                index += 1
                continue
            if first.text == '"':
                message = "The simulator aborts on a quote that stands alone. Put the value right behind it."
                self._report(first.line, Rule.QUOTES, message)
                last += 1
            while last < len(words) and not words[last].text.endswith('"') and not _ends(words, last):
                last += 1
            last = min(last, len(words) - 1)
            if not words[last].text.endswith('"'):
                message = (
                    "This quote is not closed, so the simulator takes the options after it for part of the "
                    "value. It closes at the end of a word, and `#` starts a comment even inside it."
                )
                self._report(first.line, Rule.QUOTES, message, Effect.MISLEADS)
            joined = " ".join(word.text for word in words[index : last + 1])
            yield Word(joined[1:].removesuffix('"').strip(), first.line, words[last].line)
            index = last + 1


def _ends(words: list[Word], index: int) -> bool:
    """Tells whether the next word is an option at the start of a line, which no quoted value is meant to
    hold.
    """
    if index + 1 == len(words):
        return True
    following = words[index + 1]
    return following.line > words[index].line and bool(re.match("-[A-Za-z]", following.text))

"""From words to options. Where the simulator would stop, reading goes on with what was meant."""

import os
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from gematlas.atlas_data.accel_sim.check.catalogue import ONLY_IN_TWO, OPTIONS, Dialect, Kind
from gematlas.atlas_data.accel_sim.check.problems import (
    ConfigError,
    Effect,
    Place,
    Problem,
    Rule,
    Severity,
    excerpt,
)
from gematlas.atlas_data.accel_sim.check.settings import Config, Setting
from gematlas.atlas_data.accel_sim.check.values import scan_option
from gematlas.atlas_data.accel_sim.check.words import Page, Word, read_bytes
from gematlas.atlas_data.util.text import typed_path

_KNOWN = OPTIONS[Dialect.TWO]
_INCLUDE = "config"
_BY_LOWER_CASE = {name.lower(): name for name in (*_KNOWN, _INCLUDE)}
_HARMLESS_TAIL = re.compile(r"(\.0*)?[,;]?")
_OPTION_LIKE = re.compile("-+[A-Za-z]")
_MOST_SUGGESTIONS = 50
_MOST_FILES = 64
_FOLDER_FILES = ("gpgpusim.config", "trace.config")


def read_files(paths: Sequence[Path], dialect: Dialect | None) -> Config:
    """In the order of the simulator's `-config` arguments. A folder stands for the two usual files."""
    files: list[Path] = []
    for given in paths:
        path = typed_path(str(given))
        if os.path.isdir(path):  # noqa: PTH112
            first, second = (path / name for name in _FOLDER_FILES)
            files += [first, second] if os.path.lexists(second) else [first]
        else:
            files.append(path)
    return read_pages([Page(str(path), read_bytes(path)) for path in files], dialect, files[0].parent)


def with_trace_config(paths: Sequence[Path]) -> list[Path]:
    """A gpgpusim.config that is named alone brings the trace.config beside it, as its folder would."""
    return [paths[0].parent] if len(paths) == 1 and paths[0].name == _FOLDER_FILES[0] else list(paths)


def read_pages(pages: Iterable[Page], dialect: Dialect | None, folder: Path | None) -> Config:
    reader = _Reader(folder)
    for page in pages:
        reader.read(page)
    config = reader.config
    if not config.settings:
        raise ConfigError(f"{', '.join(config.pages)} sets no option of the simulator, so it is no config.")
    newer = [setting for setting in reader.every if setting.name in ONLY_IN_TWO]
    config.dialect = dialect or (Dialect.TWO if newer else Dialect.ONE)
    if config.dialect is Dialect.ONE:
        for setting in newer:
            reader.report(
                setting, Rule.OTHER_DIALECT, f"-{setting.name} is an option of 2.0, and 1.x aborts on it."
            )
            config.settings.pop(setting.name, None)
    elif dialect is None:
        told = f"-{newer[0].name} is an option of 2.0, so the config is checked as one. 1.x aborts on it."
        reader.report(newer[0], Rule.OTHER_DIALECT, told, severity=Severity.NOTE)
    return config


class _Reader:
    def __init__(self, folder: Path | None) -> None:
        self.config = Config(Dialect.TWO, {}, folder)
        self.every: list[Setting] = []
        self._open: list[str] = []
        self._included = 0

    def report(
        self,
        setting: Setting,
        rule: Rule,
        message: str,
        effect: Effect = Effect.CRASH,
        severity: Severity = Severity.ERROR,
    ) -> None:
        self.config.problems.append(Problem(setting.place, severity, effect, rule, setting.name, message))

    def read(self, page: Page) -> None:
        self.config.pages[page.name] = page.lines
        self.config.problems += page.problems
        self._open.append(os.path.realpath(page.name))
        words = deque(page.words)
        previous: tuple[Setting, int] | None = None
        while words:
            word = words.popleft()
            place = Place(page.name, word.line)
            spelled, equals, attached = word.text.partition("=")
            name = _BY_LOWER_CASE.get(spelled.lstrip("-").lower(), "")
            if not name or (not spelled.startswith("-") and "_" not in spelled):
                self._reject(word, words, place, previous)
                continue
            if words and words[0].text == "=":
                equals = words.popleft().text
            if equals or spelled != f"-{name}":
                told = f"The simulator aborts on this spelling. Write `-{name} VALUE`."
                self.report(Setting(name, "", place), Rule.UNKNOWN_OPTION, told)
            if attached:
                words.appendleft(word._replace(text=attached))
            if not words or _OPTION_LIKE.match(words[0].text):
                self._keep(self._without_value(Setting(name, "", place), last=not words))
                continue
            value = words.popleft()
            setting = Setting(name, value.text, place)
            if name == _INCLUDE:
                self._include(setting)
            else:
                self._keep(self._checked(setting))
                previous = setting, value.last_line
        self._open.pop()

    def _reject(
        self, word: Word, words: deque[Word], place: Place, previous: tuple[Setting, int] | None
    ) -> None:
        """Skips to the next option on the line, or over a line that is meant as a comment."""
        skipped, is_option = [word.text], _OPTION_LIKE.match(word.text)
        comment = word.text.startswith(("//", ";", "%", "/*", "!"))
        while words and words[0].line == word.line and (comment or not _OPTION_LIKE.match(words[0].text)):
            skipped.append(words.popleft().text)
        if is_option:
            name = word.text.lstrip("-")
            told = f"The simulator has no option {excerpt(word.text)}, and aborts."
            if len(self.config.problems) < _MOST_SUGGESTIONS:
                told += "".join(
                    f" Is it -{close}?" for close in get_close_matches(name[:80], _KNOWN, 1, 0.75)
                )
            self.report(Setting(name, "", place), Rule.UNKNOWN_OPTION, told)
            return
        name, told = "", f"The simulator takes {excerpt(' '.join(skipped))} for an option, and aborts."
        if previous and not comment and word.line == previous[1]:
            name = previous[0].name
            told += f" The value of -{name} ends at the space: take it out, or start a comment with `#`."
            if _KNOWN[name].kind is Kind.TEXT:
                self.config.settings[name] = replace(previous[0], usable=False)
        else:
            told += " Only `#` starts a comment, and a value of several lines needs double quotes."
        self.report(Setting(name, "", place), Rule.STRAY_TEXT, told)

    def _without_value(self, setting: Setting, last: bool) -> Setting | None:
        name = setting.name
        if name in _KNOWN and _KNOWN[name].kind is Kind.FLAG:
            if not last:
                told = f"-{name} has no value. That switches it off, not on: write 0 or 1."
                self.report(setting, Rule.MISSING_VALUE, told, Effect.MISLEADS)
            return replace(setting, value=str(int(last)))
        told = f"-{name} has no value{'' if last else ', so the simulator takes the next option for it'}."
        self.report(setting, Rule.MISSING_VALUE, told)
        return None if name == _INCLUDE else replace(setting, usable=False)

    def _checked(self, setting: Setting) -> Setting:
        name, text, kind = setting.name, setting.value, _KNOWN[setting.name].kind
        if kind.value is None:
            return setting
        scanned = scan_option(text)
        wraps = kind is Kind.UNSIGNED and scanned is not None and 0 < -scanned.value < 2**32
        if scanned is None or not (wraps or scanned.value in kind.value):
            needed = "0 or 1" if kind is Kind.FLAG else f"a whole number below {kind.value.stop:,}"
            told = f"-{name} needs {needed}, and the simulator aborts on {excerpt(text)}."
            if re.match("0[89]", text):
                told += " A leading zero means octal."
            self.report(setting, Rule.BAD_VALUE, told)
        elif wraps or scanned.octal or not _HARMLESS_TAIL.fullmatch(scanned.rest):
            taken = scanned.value % 2**32 if wraps else scanned.value
            why = "it has no sign" if wraps else "it stops at the first character that is no digit"
            told = (
                f"The simulator reads -{name} {excerpt(text)} as {taken}: "
                f"{'a leading zero means octal' if scanned.octal else why}."
            )
            self.report(setting, Rule.MISREAD_NUMBER, told, Effect.MISLEADS)
        else:
            return setting
        return replace(setting, usable=False)

    def _keep(self, setting: Setting | None) -> None:
        if setting is None:
            return
        earlier = self.config.settings.get(setting.name)
        if earlier and earlier.value != setting.value and earlier.place.file == setting.place.file:
            told = (
                f"This value of -{setting.name} is not used: line {setting.place.line} sets it to "
                f"{excerpt(setting.value)}, and the last one counts."
            )
            self.report(earlier, Rule.OVERRIDDEN, told, Effect.MISLEADS, Severity.WARNING)
        self.config.settings[setting.name] = setting
        self.every.append(setting)

    def _include(self, setting: Setting) -> None:
        if self.config.folder is None:
            return
        path = self.config.folder / setting.value
        self._included += 1
        if self.config.lacks_file(setting.value):
            told = f"{excerpt(setting.value)} is not beside the config, where the simulator is taken to run."
            self.report(setting, Rule.MISSING_FILE, told)
        elif os.path.realpath(path) in self._open:
            self.report(setting, Rule.MISSING_FILE, f"{excerpt(setting.value)} includes itself, without end.")
        elif self._included > _MOST_FILES:
            raise ConfigError(f"{setting.place}: more than {_MOST_FILES} files are included.")
        else:
            self.read(Page(str(path), read_bytes(path)))

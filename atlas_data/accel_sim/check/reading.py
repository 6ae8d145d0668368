"""Parses tokens into options. Where the simulator would abort, parsing goes on with what the author meant."""

import os
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gematlas.atlas_data.accel_sim.check.catalogue import ONLY_IN_TWO, OPTIONS, Dialect, Kind
from gematlas.atlas_data.accel_sim.check.forks import sort_unknown_options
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
from gematlas.atlas_data.accel_sim.check.tokens import ConfigFile, Word, read_bytes
from gematlas.atlas_data.accel_sim.check.values import scan_option
from gematlas.atlas_data.accel_sim.check.versions import RENAMED
from gematlas.atlas_data.util.text import typed_path

_KNOWN = OPTIONS[Dialect.TWO]
_INCLUDE = "config"
_BY_LOWER_CASE = {name.lower(): name for name in (*_KNOWN, _INCLUDE)}
_HARMLESS_TAIL = re.compile(r"(\.0*)?[,;]?")
_OPTION_LIKE = re.compile("-+[A-Za-z]")
_MAX_FILES = 64
"""Includes can multiply without forming a cycle, so their total is limited."""
_FOLDER_FILES = ("gpgpusim.config", "trace.config")


def read_files(paths: Sequence[Path], dialect: Dialect | None) -> Config:
    """Reads files in the order of the simulator's `-config` arguments.

    A folder stands for its gpgpusim.config and trace.config.
    """
    files: list[Path] = []
    for given in paths:
        path = typed_path(str(given))
        if os.path.isdir(path):  # noqa: PTH112
            first, second = (path / name for name in _FOLDER_FILES)
            files += [first, second] if os.path.lexists(second) else [first]
        else:
            files.append(path)
    return read_config([ConfigFile(str(path), read_bytes(path)) for path in files], dialect, files[0].parent)


def with_trace_config(paths: Sequence[Path]) -> list[Path]:
    """Replaces a lone gpgpusim.config by its folder, so that the trace.config beside it is read too."""
    return [paths[0].parent] if len(paths) == 1 and paths[0].name == _FOLDER_FILES[0] else list(paths)


def read_config(files: Iterable[ConfigFile], dialect: Dialect | None, folder: Path | None) -> Config:
    reader = _Reader(folder)
    for file in files:
        reader.read(file)
    config = reader.config
    if not config.settings and not any(setting.name in RENAMED for setting in reader.unknown):
        raise ConfigError(f"{', '.join(config.files)} sets no option of the simulator, so it is no config.")
    sort_unknown_options(config, reader.unknown)
    newer = [setting for setting in reader.every if setting.name in ONLY_IN_TWO]
    config.dialect = dialect or (Dialect.TWO if newer else Dialect.ONE)
    if config.dialect is Dialect.ONE:
        for setting in newer:
            message = f"-{setting.name} is an option of 2.0, and stock 1.x aborts on it."
            if config.fork_options:
                config.fork_options[setting.name] = setting
            severity = Severity.WARNING if config.fork_options else Severity.ERROR
            reader.report(setting, Rule.OTHER_DIALECT, message, severity=severity)
            config.settings.pop(setting.name, None)
    elif dialect is None:
        message = f"-{newer[0].name} is an option of 2.0, so the config is checked as one. 1.x aborts on it."
        reader.report(newer[0], Rule.OTHER_DIALECT, message, severity=Severity.NOTE)
    return config


class _Reader:
    def __init__(self, folder: Path | None) -> None:
        self.config = Config(Dialect.TWO, {}, folder)
        self.every: list[Setting] = []
        self.unknown: list[Setting] = []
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

    def read(self, file: ConfigFile) -> None:
        self.config.files[file.name] = file.lines
        self.config.problems += file.problems
        self._open.append(os.path.realpath(file.name))
        words = deque(file.words)
        previous: tuple[Setting, int] | None = None
        while words:
            word = words.popleft()
            place = Place(file.name, word.line)
            spelled, equals, attached = word.text.partition("=")
            name = _BY_LOWER_CASE.get(spelled.lstrip("-").lower(), "")
            if not name and _OPTION_LIKE.match(word.text):
                previous = self._read_unknown(word, words, place)
                continue
            if not name or (not spelled.startswith("-") and "_" not in spelled):
                self._skip_stray_text(word, words, place, previous)
                continue
            if words and words[0].text == "=":
                equals = words.popleft().text
            if equals or spelled != f"-{name}":
                message = f"The simulator aborts on this spelling. Write `-{name} VALUE`."
                self.report(Setting(name, "", place), Rule.UNKNOWN_OPTION, message)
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

    def _read_unknown(self, word: Word, words: deque[Word], place: Place) -> tuple[Setting, int]:
        """Keeps an unknown option with its value. Only the whole config shows whether it is a fork's."""
        spelled, equals, attached = word.text.partition("=")
        name, value = spelled.lstrip("-"), word._replace(text=attached)
        if equals or spelled.startswith("--"):
            message = f"The simulator aborts on this spelling. Write {excerpt(f'-{name} VALUE')}."
            self.report(Setting(name, "", place), Rule.UNKNOWN_OPTION, message)
        if not attached and words and not _OPTION_LIKE.match(words[0].text):
            value = words.popleft()
        self.unknown.append(Setting(name, value.text, place))
        return self.unknown[-1], value.last_line

    def _skip_stray_text(
        self, word: Word, words: deque[Word], place: Place, previous: tuple[Setting, int] | None
    ) -> None:
        """Reports text that is no option, and skips to the next option on its line or past a would-be
        comment.
        """
        skipped = [word.text]
        comment = word.text.startswith(("//", ";", "%", "/*", "!"))
        while words and words[0].line == word.line and (comment or not _OPTION_LIKE.match(words[0].text)):
            skipped.append(words.popleft().text)
        name, message = "", f"The simulator takes {excerpt(' '.join(skipped))} for an option, and aborts."
        if previous and not comment and word.line == previous[1]:
            name = previous[0].name
            message += f" The value of -{name} ends at the space: take it out, or start a comment with `#`."
            if name in _KNOWN and _KNOWN[name].kind is Kind.TEXT:
                self.config.settings[name] = replace(previous[0], usable=False)
        else:
            message += " Only `#` starts a comment, and a value of several lines needs double quotes."
        self.report(Setting(name, "", place), Rule.STRAY_TEXT, message)

    def _without_value(self, setting: Setting, last: bool) -> Setting | None:
        name = setting.name
        if name in _KNOWN and _KNOWN[name].kind is Kind.FLAG:
            if not last:
                message = f"-{name} has no value. That switches it off, not on: write 0 or 1."
                self.report(setting, Rule.MISSING_VALUE, message, Effect.MISLEADS)
            return replace(setting, value=str(int(last)))
        message = f"-{name} has no value{'' if last else ', so the simulator takes the next option for it'}."
        self.report(setting, Rule.MISSING_VALUE, message)
        return None if name == _INCLUDE else replace(setting, usable=False)

    def _checked(self, setting: Setting) -> Setting:
        name, text, kind = setting.name, setting.value, _KNOWN[setting.name].kind
        if kind.value is None:
            return setting
        scanned = scan_option(text)
        wraps = kind is Kind.UNSIGNED and scanned is not None and 0 < -scanned.value < 2**32
        if scanned is None or not (wraps or scanned.value in kind.value):
            needed = "0 or 1" if kind is Kind.FLAG else f"a whole number below {kind.value.stop:,}"
            message = f"-{name} needs {needed}, and the simulator aborts on {excerpt(text)}."
            if re.match("0[89]", text):
                message += " A leading zero means octal."
            self.report(setting, Rule.BAD_VALUE, message)
        elif wraps or scanned.octal or not _HARMLESS_TAIL.fullmatch(scanned.rest):
            taken = scanned.value % 2**32 if wraps else scanned.value
            why = "it has no sign" if wraps else "it stops at the first character that is no digit"
            message = (
                f"The simulator reads -{name} {excerpt(text)} as {taken}: "
                f"{'a leading zero means octal' if scanned.octal else why}."
            )
            self.report(setting, Rule.MISREAD_NUMBER, message, Effect.MISLEADS)
        else:
            return setting
        return replace(setting, usable=False)

    def _keep(self, setting: Setting | None) -> None:
        if setting is None:
            return
        earlier = self.config.settings.get(setting.name)
        if earlier and earlier.value != setting.value and earlier.place.file == setting.place.file:
            message = (
                f"This value of -{setting.name} is not used: line {setting.place.line} sets it to "
                f"{excerpt(setting.value)}, and the last one counts."
            )
            self.report(earlier, Rule.OVERRIDDEN, message, Effect.MISLEADS, Severity.WARNING)
        self.config.settings[setting.name] = setting
        self.every.append(setting)

    def _include(self, setting: Setting) -> None:
        if self.config.folder is None:
            return
        path = self.config.folder / setting.value
        self._included += 1
        if self.config.lacks_file(setting.value):
            message = (
                f"{excerpt(setting.value)} is not beside the config, where the simulator is taken to run."
            )
            self.report(setting, Rule.MISSING_FILE, message)
        elif os.path.realpath(path) in self._open:
            self.report(setting, Rule.MISSING_FILE, f"{excerpt(setting.value)} includes itself, without end.")
        elif self._included > _MAX_FILES:
            raise ConfigError(f"{setting.place}: more than {_MAX_FILES} files are included.")
        else:
            self.read(ConfigFile(str(path), read_bytes(path)))

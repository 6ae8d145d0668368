"""The lines of a gpgpusim.config, each with the origin of its value."""

import textwrap
from dataclasses import dataclass, field
from enum import StrEnum

from gematlas.atlas_data.util.text import one_line

_COMMENT_COLUMN = 52
_PAGE_WIDTH = 110


class Origin(StrEnum):
    MEASURED = "measured"
    HYPOTHETICAL = "hypothetical"
    DRIVER = "driver"
    CALIBRATED = "calibrated"
    ASSUMED = "assumed"


@dataclass(frozen=True)
class Source:
    origin: Origin
    detail: str


def assumed(detail: str) -> Source:
    return Source(Origin.ASSUMED, detail)


def calibrated(detail: str) -> Source:
    return Source(Origin.CALIBRATED, detail)


def driver(detail: str) -> Source:
    return Source(Origin.DRIVER, detail)


@dataclass(frozen=True)
class Option:
    name: str
    value: int | str
    sources: tuple[Source, ...]
    """One value can pack several facts. The source of its main one comes first."""

    def line(self, simulated: bool, prefix: str = "-") -> str:
        details: dict[Origin, list[str]] = {}
        for source in self.sources:
            details.setdefault(source.origin, []).append(source.detail)
        mark = " (simulated)" if simulated else ""
        clauses = [
            f"{origin}{mark if origin in (Origin.MEASURED, Origin.DRIVER) else ''}: {', '.join(texts)}"
            for origin, texts in details.items()
        ]
        return one_line(f"{f'{prefix}{self.name} {self.value}':<{_COMMENT_COLUMN}} # {'; '.join(clauses)}")


@dataclass
class Section:
    title: str
    options: list[Option] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    """The findings that the simulator cannot express, each with what is used instead."""

    def set(self, name: str, value: int | str, source: Source, *more: Source) -> None:
        self.options.append(Option(name, value, (source, *more)))

    def assume(self, name: str, value: int | str, reason: str) -> None:
        self.set(name, value, assumed(reason))

    def lines(self, simulated: bool = False, prefix: str = "-") -> list[str]:
        limits = [line for limit in self.limits for line in comment(f"Cannot be expressed: {limit}")]
        return [
            f"# --- {self.title} ---",
            *limits,
            *(option.line(simulated, prefix) for option in self.options),
        ]


def comment(text: str) -> list[str]:
    """Wraps text into comment lines, so that no text can turn into an option."""
    return textwrap.wrap(one_line(text), _PAGE_WIDTH, initial_indent="# ", subsequent_indent="#   ")

"""The problems that a check reports: their severity, effect, rule and place."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from gematlas.atlas_data.util.errors import GemAtlasError


class ConfigError(GemAtlasError):
    """A file cannot be read as a config at all."""


class Severity(StrEnum):
    ERROR = auto()
    """Ordinary kernels fail, or run on another model than the one that is written."""
    WARNING = auto()
    """Only some kernels or one mode fail, or the value may be meant."""
    NOTE = auto()


class Effect(StrEnum):
    CRASH = auto()
    HANG = auto()
    MISLEADS = auto()
    DIFFERS = auto()


class Rule(StrEnum):
    """A kind of fault. Its name is stable, for scripts."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name.lower().replace("_", "-")

    ENCODING = auto()
    LINE_ENDINGS = auto()
    LOOKALIKE = auto()
    QUOTES = auto()
    STRAY_TEXT = auto()
    UNKNOWN_OPTION = auto()
    OTHER_DIALECT = auto()
    FORK = auto()
    OLDER_VERSION = auto()
    TRACE_OPTION = auto()
    MISSING_VALUE = auto()
    BAD_VALUE = auto()
    MISREAD_NUMBER = auto()
    OVERRIDDEN = auto()
    MISSING_FILE = auto()
    MISSING_OPTION = auto()
    RANGE = auto()
    STOPS_EARLY = auto()
    LAUNCH_LATENCY = auto()
    PTX_ONLY = auto()

    CACHE_FORMAT = auto()
    MISSING_CACHE = auto()
    CACHE_SIZE = auto()
    CACHE_POLICY = auto()
    CACHE_QUEUES = auto()
    SECTORS = auto()
    SET_INDEX = auto()
    LOST_SETS = auto()
    UNIFIED_SIZE = auto()
    CARVE_OUT = auto()
    L1_BANKS = auto()
    WRITE_RATIO = auto()
    L2_BYPASSED = auto()
    NO_EFFECT = auto()

    ROUTING = auto()
    UNEVEN_SLICES = auto()
    ADDRESS_MAP = auto()
    DRAM_TIMING = auto()
    DRAM_BANKS = auto()
    NETWORK = auto()

    THREADS = auto()
    SCHEDULER = auto()
    PIPELINE = auto()
    COLLECTORS = auto()
    SPECIAL_UNITS = auto()
    OPCODE_TIMING = auto()

    PARTITIONS = auto()
    ATLAS = auto()


STOCK_LIMITS = frozenset(
    {
        Rule.MISSING_OPTION,
        Rule.OTHER_DIALECT,
        Rule.LAUNCH_LATENCY,
        Rule.CACHE_FORMAT,
        Rule.CACHE_POLICY,
        Rule.SET_INDEX,
        Rule.UNIFIED_SIZE,
        Rule.L1_BANKS,
        Rule.ROUTING,
        Rule.ADDRESS_MAP,
        Rule.DRAM_TIMING,
        Rule.THREADS,
        Rule.SCHEDULER,
        Rule.OPCODE_TIMING,
        Rule.PARTITIONS,
    }
)
"""The rules about choices and sizes that the stock simulator's code fixes, and that forks often change."""


class Place(NamedTuple):
    file: str
    line: int | None
    """None if the problem is an option that the file does not set."""

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Problem:
    place: Place
    severity: Severity
    effect: Effect
    rule: Rule
    option: str
    """The option's name without its dash, or empty if the problem concerns no option."""
    message: str

    @property
    def line(self) -> int | None:
        return self.place.line

    def __str__(self) -> str:
        return f"{self.place}: {self.severity} ({self.effect}): {self.message} [{self.rule}]"


def excerpt(text: str, max_length: int = 60) -> str:
    """Quotes text from a file, shortened to fit in a message."""
    shown = "".join(character if character.isprintable() else "?" for character in text[:max_length])
    return f"`{shown}{'…' if len(text) > max_length else ''}`"

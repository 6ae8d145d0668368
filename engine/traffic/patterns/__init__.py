"""Kernels that are described by a few numbers, such as `gemm:m=4096:n=4096:k=4096:group=8`."""

from gematlas.atlas_data.util.text import as_typed, one_line
from gematlas.engine.traffic.patterns.attention import Attention
from gematlas.engine.traffic.patterns.gather import Gather
from gematlas.engine.traffic.patterns.gemm import Gemm
from gematlas.engine.traffic.patterns.passes import Passes
from gematlas.engine.traffic.patterns.pattern import Pattern, PatternError
from gematlas.engine.traffic.patterns.transpose import Transpose

PATTERNS: dict[str, type[Pattern]] = {
    each.name: each for each in (Gemm, Attention, Transpose, Gather, Passes)
}


def is_pattern(text: str) -> bool:
    """Returns whether the text starts with the name of a pattern. The rest may still be wrong."""
    return _parts(text)[0].lower() in PATTERNS


def parse_pattern(text: str) -> Pattern:
    name, *settings = _parts(text)
    if name.lower() not in PATTERNS:
        raise PatternError(f"There is no pattern {one_line(name)[:40]!r}. There are {', '.join(PATTERNS)}.")
    values: dict[str, str] = {}
    for setting in filter(None, settings):
        key, equals, value = setting.partition("=")
        if not equals:
            raise PatternError(f"Write each parameter as NAME=VALUE, and not as {one_line(setting)[:40]!r}.")
        if "=" in value:
            raise PatternError("Separate the parameters with colons, as in gemm:m=1024:n=1024.")
        if (key := key.strip().lower().replace("-", "_")) in values:
            raise PatternError(f"The parameter {one_line(key)[:40]!r} is given twice.")
        values[key] = value
    return PATTERNS[name.lower()].from_text(values)


def _parts(text: str) -> list[str]:
    return [part.strip() for part in as_typed(text).split(":")]

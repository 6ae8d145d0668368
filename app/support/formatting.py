"""Formats findings, in the same way for the terminal and the window."""

import math
from typing import Any

from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.units import format_bytes

NO_VALUE = "–"
_DIGITS = 4
_UNITS_IN_THE_NUMBER = ("B", "mask")


def format_value(finding: Finding) -> str:
    """Returns the value with its unit, such as `50 MiB`, `0xB3000` or `18, 16, 16 SMs`."""
    return format_quantity(finding.value, finding.unit) if finding.conclusive else NO_VALUE


def format_trust(finding: Finding) -> str:
    """Returns the uncertainty and the held-out agreement, where the finding has them."""
    parts = []
    if finding.uncertainty is not None:
        spread = finding.uncertainty if finding.unit == "B" else float(f"{finding.uncertainty:.2g}")
        parts.append(f"± {format_quantity(spread, finding.unit)}")
    if finding.agreement is not None:
        tested = "" if finding.held_out is None else f" of {finding.held_out:,}"
        parts.append(f"{format_share(finding.agreement)}{tested} held out")
    return ", ".join(parts)


def format_quantity(value: Any, unit: str) -> str:
    items = value if isinstance(value, list) else [value]
    if not items:
        return "none"
    text = ", ".join(_item(item, unit) for item in items)
    unit = unit.removesuffix("s") if text == "1" and unit in ("ways", "sets", "slices", "cycles") else unit
    return one_line(text if unit in ("", *_UNITS_IN_THE_NUMBER) else f"{text} {unit}")


def format_share(share: float) -> str:
    """Formats a percentage, rounded down so that only a perfect prediction shows `100%`."""
    if not math.isfinite(share):
        return NO_VALUE
    return f"{math.floor(share * 10_000 + 1e-9) / 100:g}%"


def _item(value: Any, unit: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float) or not math.isfinite(value):
        return str(value)
    if unit == "mask":
        return f"0x{int(value):X}"
    if unit == "B":
        return format_bytes(value)
    if isinstance(value, int) or abs(value) >= 10 ** (_DIGITS - 1):
        return str(round(value))
    return f"{value:.{_DIGITS}g}"

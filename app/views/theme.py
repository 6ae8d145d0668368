"""The colours and type of everything in a picture that is not data."""

from dataclasses import dataclass

from PySide6.QtGui import QFont, QPalette

from gematlas.app.support.fonts import shipped_font


@dataclass(frozen=True)
class Theme:
    paper: str
    panel: str
    ink: str
    faint_ink: str
    rule: str
    accent: str
    warning: str
    unknown: str
    """For what was not measured. It is the only grey that data can take."""


LIGHT = Theme("#ffffff", "#f4f6f8", "#1b2229", "#566270", "#aab4bf", "#0b6bb1", "#b8430a", "#ededed")
DARK = Theme("#1b1f24", "#262c33", "#e9edf1", "#a3aeba", "#56616d", "#62b3f0", "#ff9d5c", "#3c3c3c")


def theme_of(palette: QPalette) -> Theme:
    return DARK if palette.window().color().lightness() < 128 else LIGHT


def font(pixels: int = 12, *, bold: bool = False, fixed: bool = False) -> QFont:
    """Sized in pixels, so that the screen, a PNG and an SVG agree."""
    chosen = shipped_font(fixed=fixed)
    chosen.setPixelSize(pixels)
    chosen.setBold(bold)
    # Hinted glyphs keep their widths when a picture is scaled, and then overlap.
    chosen.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return chosen

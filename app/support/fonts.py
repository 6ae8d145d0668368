"""The fonts that ship with GemAtlas, so that text is drawn on a system that has none.

Qt's offscreen platform finds no fonts on Windows, and a Linux container often has none installed.
"""

from importlib import resources

from PySide6.QtGui import QFont, QFontDatabase, QGuiApplication

from gematlas.atlas_data.util.errors import GemAtlasError

_SANS_FAMILY = "DejaVu Sans"
_MONOSPACED_FAMILY = "DejaVu Sans Mono"
_FILES = ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "DejaVuSansMono.ttf", "DejaVuSansMono-Bold.ttf")
_LOADED = "gematlas_fonts_loaded"
"""A property of the application, since Qt forgets the fonts when that is destroyed."""


def shipped_font(*, fixed: bool = False) -> QFont:
    """Returns DejaVu Sans, or DejaVu Sans Mono if `fixed`. A QGuiApplication must exist.

    The first call loads the regular and bold faces of both.
    """
    application = QGuiApplication.instance()
    if application is None:
        raise RuntimeError("Fonts can be loaded only after a QGuiApplication has been made.")
    if not application.property(_LOADED):
        for name in _FILES:
            content = (resources.files("gematlas.resources") / "fonts" / name).read_bytes()
            if QFontDatabase.addApplicationFontFromData(content) < 0:
                raise GemAtlasError(f"Qt cannot load the font {name}. Reinstall GemAtlas.")
        application.setProperty(_LOADED, True)
    font = QFont(_MONOSPACED_FAMILY if fixed else _SANS_FAMILY)
    font.setStyleHint(QFont.StyleHint.Monospace if fixed else QFont.StyleHint.SansSerif)
    return font

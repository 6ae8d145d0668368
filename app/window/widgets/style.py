"""The window's look: its palette, style sheet and icons, in the light and the dark theme."""

from dataclasses import asdict
from importlib import resources
from pathlib import Path
from string import Template
from typing import TypeVar

from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from gematlas.app.views.theme import DARK, LIGHT, Theme, theme_of

W = TypeVar("W", bound=QWidget)

_RESOURCES = Path(str(resources.files("gematlas.resources")))


def icon(name: str) -> QIcon:
    """Returns an icon of resources/icons. They have one grey, which is legible in both themes."""
    return QIcon(str(_RESOURCES / "icons" / f"{name}.svg"))


def application_icon() -> QIcon:
    return QIcon(str(_RESOURCES / "icon.svg"))


def with_role(widget: W, role: str) -> W:
    """Gives a widget one of the roles that the style sheet knows, such as "primary" or "card"."""
    set_style_property(widget, "role", role)
    return widget


def set_style_property(widget: QWidget, name: str, value: object) -> None:
    """Sets a property that the style sheet selects by. Qt does not restyle the widget by itself."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def blend(base: str, tint: str, share: float) -> str:
    """Returns the colour that is `share` of the way from `base` to `tint`."""
    first, second = QColor(base), QColor(tint)
    channels = ((first.red(), second.red()), (first.green(), second.green()), (first.blue(), second.blue()))
    red, green, blue = (round(start + share * (end - start)) for start, end in channels)
    return QColor(red, green, blue).name()


def colours(theme: Theme) -> dict[str, str]:
    """Returns the theme's colours, with the shades that widgets derive from them."""
    return {name: str(value) for name, value in asdict(theme).items()} | {
        "border": blend(theme.panel, theme.rule, 0.35),
        "outline": blend(theme.panel, theme.rule, 0.8),
        "field": theme.paper,
        "stripe": blend(theme.paper, theme.panel, 0.6),
        "hover": blend(theme.panel, theme.ink, 0.07),
        "selected": blend(theme.paper, theme.accent, 0.2 if theme is DARK else 0.13),
        "caution": blend(theme.paper, theme.warning, 0.16 if theme is DARK else 0.1),
        "disabled": blend(theme.paper, theme.faint_ink, 0.6),
        # White text needs the darker accent behind it in both themes.
        "primary": LIGHT.accent,
        "primary_hover": blend(LIGHT.accent, DARK.accent, 0.25),
    }


def current_colour(name: str) -> QColor:
    """Returns one of `colours` in the theme that is in use."""
    return QColor(colours(theme_of(QApplication.palette()))[name])


def apply_theme(window: QWidget, name: str) -> None:
    """Styles the window as "light" or "dark". Any other name follows the desktop.

    It sets a palette of its own, because not every platform lets a program choose its colour scheme.
    """
    window.setStyleSheet("")
    desktop = QPalette()
    desktop.setResolveMask(0)
    QApplication.setPalette(desktop)
    theme = {"light": LIGHT, "dark": DARK}.get(name) or theme_of(QApplication.palette())
    QApplication.setPalette(_palette(theme))
    # A style sheet freezes each widget's palette, so the widgets must take the new one before it is set.
    window.setPalette(_palette(theme))
    template = Template((_RESOURCES / "window.qss").read_text("utf-8"))
    window.setStyleSheet(template.substitute(colours(theme), icons=(_RESOURCES / "icons").as_posix()))


def _palette(theme: Theme) -> QPalette:
    shades, role = colours(theme), QPalette.ColorRole
    derived = QPalette(QColor(theme.panel), QColor(theme.paper))
    palette = QPalette()
    for each in role:
        if each is not role.NColorRoles:
            palette.setColor(each, derived.color(each))
    for each, shade in (
        (role.Base, "paper"),
        (role.AlternateBase, "stripe"),
        (role.Highlight, "primary"),
        (role.Link, "accent"),
        (role.PlaceholderText, "disabled"),
    ):
        palette.setColor(each, QColor(shades[shade]))
    palette.setColor(role.HighlightedText, QColor("white"))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(each, QColor(theme.ink))
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(shades["disabled"]))
    return palette

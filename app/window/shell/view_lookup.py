"""Recognises views without importing them, because the first page needs no plotting library."""

from typing import TYPE_CHECKING, cast

from PySide6.QtWidgets import QWidget

if TYPE_CHECKING:
    from gematlas.app.window.views.view_page import ViewPage

VIEW_CLASS = "ViewPage"


def as_view(widget: QWidget) -> "ViewPage | None":
    return cast("ViewPage", widget) if widget.inherits(VIEW_CLASS) else None


def views_in(parent: QWidget) -> list["ViewPage"]:
    return [view for widget in parent.findChildren(QWidget) if (view := as_view(widget)) is not None]

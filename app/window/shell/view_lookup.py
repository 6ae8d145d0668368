"""Recognises views without importing them, because the first page needs no plotting library."""

from typing import TYPE_CHECKING, cast

from PySide6.QtWidgets import QWidget

if TYPE_CHECKING:
    from gematlas.app.window.views.view_page import ViewPage

VIEW_NAME = "view"
"""The object name that every `ViewPage` has."""


def as_view(widget: QWidget) -> "ViewPage | None":
    return cast("ViewPage", widget) if widget.objectName() == VIEW_NAME else None


def views_in(parent: QWidget) -> list["ViewPage"]:
    return cast("list[ViewPage]", parent.findChildren(QWidget, VIEW_NAME))

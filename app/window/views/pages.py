"""Builds the page that shows a view."""

from gematlas.app.views.names import ViewEntry
from gematlas.app.window.state.devices import Devices
from gematlas.app.window.state.library import Library
from gematlas.app.window.views.evictions_page import EvictionsPage
from gematlas.app.window.views.view_page import ViewPage


def make_view_page(entry: ViewEntry, library: Library, devices: Devices) -> ViewPage:
    return EvictionsPage(library, devices) if entry.name == "evictions" else ViewPage(entry, library)

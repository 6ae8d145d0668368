"""Help: how to do each task, the glossary, the keys, and About."""

import platform
from html import escape
from importlib.metadata import PackageNotFoundError, version

from PySide6.QtCore import Qt, qVersion
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QLineEdit,
    QMainWindow,
    QMessageBox,
    QTabWidget,
    QTextBrowser,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.window.widgets.style import application_icon
from gematlas.atlas_data.model.glossary import GLOSSARY

SIZE = (720, 600)
TASKS = {
    "Probe a card": "In Probe, choose a card and a preset, and press Run. Without a GPU, choose a twin.",
    "Check a number": "Click a value in Overview. Findings then shows its method, its raw data and the SASS.",
    "Understand the hash": "Open Hashes and type an address at the top of the window. The hash inspector "
    "takes it through the equations, and every other view marks it.",
    "Explain a kernel": "In Kernels, trace a program, open a trace or build a pattern. The summary shows its "
    "traffic, the causes of its DRAM reads, and what to change.",
    "See two views at once": "Press Side by side. Both pages share the selected address, SM and slice.",
    "Make a figure": "Press Save figure above any view, and choose the width at which it will be printed.",
    "Try another design": "In Compare, open What if and change a value. The result is a hypothetical atlas.",
    "Simulate the card": "In Hand over, write a folder or a zip file that needs only an Accel-Sim build.",
}
POINTER = {
    "Wheel": "Zoom a figure",
    "Drag": "Pan a figure",
    "Click": "Select an address, an SM or a slice in all views",
    "Ctrl+C": "Copy the selected rows of a table",
}


def _two_columns(rows: dict[str, str]) -> str:
    cells = "".join(
        f"<tr><td style='white-space: pre'><b>{escape(name)}</b></td><td>{escape(text)}</td></tr>"
        for name, text in rows.items()
    )
    return f"<table cellspacing='0' cellpadding='6'>{cells}</table>"


def _page(label: str, rows: dict[str, str]) -> QTextBrowser:
    page = QTextBrowser()
    page.setAccessibleName(label)
    page.setHtml(_two_columns(rows))
    return page


def _shortcuts(window: QMainWindow) -> dict[str, str]:
    """Reads the keys from the menus, so that the list cannot go out of date."""
    actions = [action for action in window.menuBar().findChildren(QAction) if not action.shortcut().isEmpty()]
    return {action.shortcut().toString(): action.text().replace("&", "").rstrip("…") for action in actions}


class HelpDialog(QDialog):
    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self.setWindowTitle("GemAtlas help")
        self.search = QLineEdit(placeholderText="Search the glossary", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the glossary")
        self.glossary = _page("Glossary", dict(GLOSSARY))
        self.keys = _page("Keys", _shortcuts(window) | {"Ctrl+J": "Job log"} | POINTER)
        terms = QWidget()
        column = QVBoxLayout(terms)
        column.setContentsMargins(0, 8, 0, 0)
        column.addWidget(self.search)
        column.addWidget(self.glossary)
        self.tabs = QTabWidget()
        for page, title in ((_page("Tasks", TASKS), "Tasks"), (terms, "Glossary"), (self.keys, "Keys")):
            self.tabs.addTab(page, title)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close, self)
        whole = QVBoxLayout(self)
        whole.addWidget(self.tabs)
        whole.addWidget(buttons)
        self.resize(*SIZE)
        buttons.rejected.connect(self.reject)
        self.search.textChanged.connect(self._filter)

    def _filter(self, text: str) -> None:
        """Lists the terms that contain the text, and then those whose definitions do."""
        wanted = text.strip().lower()
        found = [term for term in GLOSSARY if wanted in f"{term.name} {term.definition}".lower()]
        found.sort(key=lambda term: wanted not in term.name.lower())
        self.glossary.setHtml(_two_columns(dict(found)) if found else "No term matches.")


def show_about(window: QWidget) -> None:
    try:
        release = version("gematlas")
    except PackageNotFoundError:
        release = "(not installed)"
    box = QMessageBox(window)
    box.setWindowTitle("About GemAtlas")
    box.setIconPixmap(application_icon().pixmap(64))
    box.setText(f"<h3>GemAtlas {escape(release)}</h3>")
    box.setInformativeText(
        "Measures the memory hierarchy of an NVIDIA GPU down to its cache sets, and exports it to Accel-Sim."
        f"\n\nPython {platform.python_version()}, Qt {qVersion()}"
    )
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()

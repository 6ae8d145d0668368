"""The layout of the dialogs that record and export a trace."""

from PySide6.QtWidgets import QDialog, QLayout, QPushButton, QWidget

from gematlas.app.window.widgets.layouts import page_column, row, styled


def lay_out_job(
    dialog: QDialog,
    about: str,
    fields: QLayout,
    message: QWidget,
    output: QWidget,
    controls: tuple[QPushButton, QWidget, QPushButton],
) -> None:
    """`controls` are the button that starts the job, which Enter presses, its progress, and Close."""
    start, progress, _ = controls
    column = page_column(dialog)
    column.addWidget(styled(about, "note"))
    column.addLayout(fields)
    column.addWidget(message)
    column.addWidget(output, 1)
    column.addLayout(row(*controls, stretched=progress))
    for button in dialog.findChildren(QPushButton):
        button.setAutoDefault(False)
    start.setDefault(True)

"""A field that names an Accel-Sim config."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from gematlas.app.window.widgets.files import PathField
from gematlas.atlas_data.accel_sim.check.reading import with_trace_config

BASE_HINT = "Optional: a gpgpusim.config whose core model is kept"


def _ask_for_config(field: PathField) -> str:
    kinds = "Configs (*.config);;All files (*)"
    return QFileDialog.getOpenFileName(field, "Accel-Sim config", field.field.text(), kinds)[0]


class ConfigField(PathField):
    def __init__(self, label: str, hint: str) -> None:
        super().__init__(label, _ask_for_config, hint)

    @property
    def paths(self) -> list[Path]:
        """The config, and the trace.config beside it if there is one."""
        return with_trace_config([self.path]) if self.path else []

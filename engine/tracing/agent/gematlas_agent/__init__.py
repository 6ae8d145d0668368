"""Records the kernels of the process that it runs in, and sends them to `gematlas trace`."""

import json
import os
from pathlib import Path

from .recorder import Recorder
from .sanitizer import SanitizerError

SETTINGS_VARIABLE = "GEMATLAS_TRACE_SETTINGS"
STARTED_FILE = "started"
FAILED_FILE = "failed"


def start() -> None:
    """Subscribes to the driver's callbacks. The outcome is left as a file in the session's folder."""
    settings = json.loads(os.environ[SETTINGS_VARIABLE])
    folder = Path(settings.pop("folder"))
    if not folder.is_dir():
        return  # This process has outlived the command that traced its parent.
    try:
        Recorder(**settings).subscribe()
    except (OSError, SanitizerError) as error:
        (folder / FAILED_FILE).write_text(str(error), "utf-8")
    else:
        (folder / STARTED_FILE).touch()

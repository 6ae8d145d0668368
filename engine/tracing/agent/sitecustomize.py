"""Python imports this module as it starts, which is before the program can have started CUDA."""

import importlib
import importlib.util
import sys
from pathlib import Path


def _start() -> None:
    agent = importlib.import_module("gematlas_agent")
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    agent.start()
    # This module hides the environment's own sitecustomize, which must still run.
    ours = sys.modules.pop("sitecustomize")
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")
    else:
        sys.modules["sitecustomize"] = ours


if __name__ == "sitecustomize":
    _start()

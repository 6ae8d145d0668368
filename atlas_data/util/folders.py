"""Where GemAtlas keeps its own files on each operating system."""

from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Returns the folder for files that can be made again, such as compiled kernels. It may not exist yet."""
    return platformdirs.user_cache_path("gematlas", appauthor=False)

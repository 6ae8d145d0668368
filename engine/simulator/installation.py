"""Finds a built Accel-Sim 1.x from a path that the user names."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.paths import real

_HEADER = Path("src/gpgpu-sim/gpu-sim.h")
_BELOW = ("gpgpu-sim", "gpu-simulator/gpgpu-sim", "*/gpu-simulator/gpgpu-sim")
_LEVELS_UP = 3
"""The number of folders from bin/release/accel-sim.out up to gpu-simulator."""


class SimulatorError(GemAtlasError):
    """The simulator cannot be found, extended or run."""


@dataclass(frozen=True)
class Installation:
    sources: Path
    """GPGPU-Sim's source tree."""
    library: Path
    """GPGPU-Sim's libcudart.so, which holds the whole timing model."""
    executable: Path

    @staticmethod
    def at(path: Path) -> "Installation":
        """Finds the build from accel-sim.out, its checkout, or the folder that holds the checkout."""
        path = real(path)
        if not path.exists():
            raise SimulatorError(
                f"{path} does not exist. Name accel-sim.out, or the checkout it was built in."
            )
        folders = [path] if path.is_dir() else list(path.parents)[:_LEVELS_UP]
        trees = (tree for folder in folders for pattern in _BELOW for tree in sorted(folder.glob(pattern)))
        sources = next((tree for tree in trees if (tree / _HEADER).is_file()), None)
        if sources is None:
            raise SimulatorError(
                f"Found no Accel-Sim at {path}: there is no gpu-simulator/gpgpu-sim/{_HEADER}. "
                "Name the checkout that it was built in, whose headers the plug-in needs."
            )
        executable = path if path.name == "accel-sim.out" else _built(sources.parent, "bin/*/accel-sim.out")
        return Installation(sources, _built(sources, "lib/*/cuda-*/*/libcudart.so"), executable)

    @property
    def cuda_version(self) -> int:
        """The value of CUDART_VERSION, which the library's folder is named after."""
        return int(re.sub(r"\D", "", self.library.parents[1].name) or 0)

    def cuda_headers(self) -> Path:
        """Finds CUDA's headers, which the simulator's headers include."""
        named = [Path(place)] if (place := os.environ.get("CUDA_INSTALL_PATH")) else []
        for folder in (
            *named,
            *(parent / "cuda" for parent in self.sources.parents),
            Path("/usr/local/cuda"),
        ):
            if (folder / "include/vector_types.h").is_file():
                return folder / "include"
        raise SimulatorError(
            "Found no CUDA headers. Set CUDA_INSTALL_PATH to the toolkit that the simulator was built with."
        )


def _built(folder: Path, pattern: str) -> Path:
    """Finds a build product, preferring a release build to a debug one, and then the newest."""
    found = [path for path in folder.glob(pattern) if path.is_file()]
    if not found:
        raise SimulatorError(f"The simulator is not built: there is no {folder / pattern}.")
    return max(found, key=lambda path: (path.parent.name == "release", path.stat().st_mtime))

"""Builds the host program and the plug-in once for each simulator build."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from gematlas.atlas_data.accel_sim.export.plugin.params import PARAMS_FILE
from gematlas.engine.simulator.installation import Installation
from gematlas.engine.simulator.plugin import PLUGIN_FILE, compile_plugin
from gematlas.engine.simulator.study import host
from gematlas.engine.simulator.study.digests import digest_of


@dataclass(frozen=True)
class Tools:
    installation: Installation
    folder: Path

    @cached_property
    def host(self) -> Path:
        return self._place("host", inspect.getsource(host)) / host.HOST_FILE

    @cached_property
    def plugin(self) -> Path:
        return self._place("plugin") / PLUGIN_FILE

    def build_host(self) -> None:
        self._build(host.compile_host, self.host)

    def build_plugin(self) -> None:
        self._build(compile_plugin, self.plugin)

    def model_digest(self, step_files: Mapping[str, str]) -> str:
        """Returns a digest of the simulator and these configs, without their comments."""
        tools = [self.host, self.plugin] if PARAMS_FILE in step_files else [self.host]
        texts = [
            " ".join([name, *re.sub("#.*", "", step_files[name]).split()]) for name in sorted(step_files)
        ]
        return digest_of(*(tool.parent.name for tool in tools), *texts)

    @cached_property
    def _simulator(self) -> str:
        return digest_of(self.installation.library, self.installation.executable)

    def _place(self, tool: str, *more: str) -> Path:
        sources = sorted((files("gematlas.resources") / tool).iterdir(), key=lambda source: source.name)
        texts = [source.read_text("utf-8") for source in sources if source.name.endswith((".cc", ".h"))]
        return self.folder / f"{tool}-{digest_of(self._simulator, *texts, *more)}"

    def _build(self, compile_into: Callable[[Installation, Path], Path], target: Path) -> None:
        if not target.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=target.parent) as folder:
                compile_into(self.installation, Path(folder)).replace(target)

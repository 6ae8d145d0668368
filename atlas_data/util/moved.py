"""Keeps the import paths of earlier releases working, with a DeprecationWarning that names the new one.

The tables hold what a released manual showed or a released package listed in `__all__`.
"""

import importlib
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

MOVED_MODULES = {
    "atlas_data.atlas": "atlas_data.model.atlas",
    "atlas_data.config_check": "atlas_data.accel_sim.check",
    "atlas_data.errors": "atlas_data.util.errors",
    "atlas_data.exporters": "atlas_data.formats",
    "atlas_data.finding": "atlas_data.model.finding",
    "atlas_data.operations": "atlas_data.cache.operations",
    "atlas_data.policies": "atlas_data.cache.policies",
    "atlas_data.record": "atlas_data.model.record",
    "atlas_data.text_files": "atlas_data.util.text_files",
    "atlas_data.units": "atlas_data.util.units",
    "engine.checks.check": "engine.measure.check",
    "engine.eviction.l2": "engine.probes.l2.sets.eviction_sets",
    "engine.harness": "engine.measure.context",
    "engine.inference.errors": "engine.measure.errors",
    "engine.inference.samples": "engine.measure.samples",
    "engine.mapping": "engine.probes.l2.slices.mapping",
    "engine.probes.probe": "engine.measure.probe",
}
MOVED_NAMES = {
    "engine.harness.Bench": "engine.measure.context.ProbeContext",
}
"""Names that were renamed, or that did not move with the rest of their module."""
MOVED_FILES = {
    "atlas_data/exporters/accel_sim/calibration.json": "atlas_data/accel_sim/export/calibration.json",
}
"""Files of the package that a released manual told users to overwrite."""

_ROOT = "gematlas."
_REMOVED_PACKAGES = {"engine.checks", "engine.eviction", "engine.inference"}


def current_place(file: Path) -> Path:
    """Returns where a file of the package is now, given a path that may be from an earlier release."""
    for old, new in MOVED_FILES.items():
        if file.match(old):
            warnings.warn(f"{old} has moved to {new}.", DeprecationWarning, stacklevel=2)
            return file.parents[old.count("/")] / new
    return file


class _MovedModule(ModuleType):
    """Stands in for a module that has moved, and fetches each name from its new place."""

    def __getattr__(self, name: str) -> Any:
        old = self.__name__.removeprefix(_ROOT)
        if old in _REMOVED_PACKAGES or (name.startswith("__") and name != "__all__"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        path, _, new_name = MOVED_NAMES.get(f"{old}.{name}", f"{MOVED_MODULES[old]}.{name}").rpartition(".")
        module = importlib.import_module(_ROOT + path)
        if name == "__all__":
            return getattr(module, name, [item for item in vars(module) if not item.startswith("_")])
        value = getattr(module, new_name)
        message = f"{self.__name__}.{name} has moved to {module.__name__}.{new_name}."
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        return value


class _Importer:
    """The finder and loader of moved modules."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        old = name.removeprefix(_ROOT)
        if name.startswith(_ROOT) and (old in MOVED_MODULES or old in _REMOVED_PACKAGES):
            return ModuleSpec(name, self, is_package=old in _REMOVED_PACKAGES)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _MovedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """A moved module has no code of its own."""


# It goes first, because an upgraded checkout keeps a removed package's folder if that holds bytecode.
sys.meta_path.insert(0, _Importer())

"""The registry of the formats that an atlas can be exported in."""

from collections.abc import Callable
from dataclasses import dataclass

from gematlas.atlas_data.accel_sim.check import Dialect
from gematlas.atlas_data.accel_sim.export.config import accel_sim_1_files
from gematlas.atlas_data.accel_sim.export.dialect_2 import accel_sim_2_files
from gematlas.atlas_data.formats.as_csv import csv_files
from gematlas.atlas_data.formats.as_json import json_files
from gematlas.atlas_data.formats.as_python import python_files
from gematlas.atlas_data.formats.cuda_header import cuda_header_files
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.export_files import ExportError


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    summary: str
    files: Callable[[Atlas], dict[str, str]]
    """Returns the text of each file under its name, and writes nothing."""
    dialect: Dialect | None = None
    """It is set for a simulator's config, which can be laid over the user's own."""


_ALL = [
    Format(
        "accel-sim-1",
        "Accel-Sim 1.x",
        "A calibrated config in which every option names its source, and the plug-in's parameters.",
        accel_sim_1_files,
        Dialect.ONE,
    ),
    Format(
        "accel-sim-2",
        "Accel-Sim 2.0",
        "A config with two L2 partitions, in which every option names its source. Not tested by running.",
        accel_sim_2_files,
        Dialect.TWO,
    ),
    Format("json", "JSON", "The findings and the inferred maps, for scripts.", json_files),
    Format("csv", "CSV", "The findings and the inferred maps, as tables for a spreadsheet.", csv_files),
    Format(
        "cuda-header",
        "CUDA header",
        "The L2 and L1 hashes as functions for your own kernels.",
        cuda_header_files,
    ),
    Format("python", "Python", "The hashes as Python functions that need no other package.", python_files),
]
FORMATS = {item.name: item for item in _ALL}


def register(added: Format) -> None:
    """Adds a format that is written by a higher layer, as the report is."""
    FORMATS[added.name] = added


def format_named(name: str) -> Format:
    if name.lower() not in FORMATS:
        raise ExportError(f"There is no format {name}. The formats are: {', '.join(FORMATS)}.")
    return FORMATS[name.lower()]

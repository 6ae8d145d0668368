"""Exports an atlas in other tools' formats. A format returns its files as text, so they can be previewed."""

from gematlas.atlas_data.formats.registry import FORMATS, Format, format_named
from gematlas.atlas_data.formats.stale import stale_warning
from gematlas.atlas_data.util.export_files import ExportError, existing_files, write_files

__all__ = [
    "FORMATS",
    "ExportError",
    "Format",
    "existing_files",
    "format_named",
    "stale_warning",
    "write_files",
]

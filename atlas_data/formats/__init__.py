"""An atlas in other tools' formats. A format gives its files as text, so that they can be previewed."""

from gematlas.atlas_data.formats.registry import FORMATS, Format, format_named
from gematlas.atlas_data.util.export_files import ExportError, existing_files, write_files

__all__ = ["FORMATS", "ExportError", "Format", "existing_files", "format_named", "write_files"]

"""Atlases: their model, their files and their exports."""

from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.errors import AtlasError, GemAtlasError
from gematlas.atlas_data.finding import Finding, Status
from gematlas.atlas_data.store import load

__all__ = ["Atlas", "AtlasError", "Finding", "GemAtlasError", "Status", "load"]

"""Atlases: their model, their files and their exports."""

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, Status
from gematlas.atlas_data.store.atlas_files import load
from gematlas.atlas_data.util import moved as moved
from gematlas.atlas_data.util.errors import AtlasError, GemAtlasError

__all__ = ["Atlas", "AtlasError", "Finding", "GemAtlasError", "Status", "load"]

"""The version that atlases and exports are stamped with."""

from importlib import metadata


def installed_version() -> str:
    try:
        return metadata.version("gematlas")
    except metadata.PackageNotFoundError:
        return "source checkout"

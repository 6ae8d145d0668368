"""The version that atlases and exports are stamped with."""

import hashlib
from functools import cache
from importlib import metadata
from pathlib import Path

_MEASURING_CODE = {"atlas_data": "*.py", "engine": "*.py", "kernels": "*.cu"}


def installed_version() -> str:
    try:
        return metadata.version("gematlas")
    except metadata.PackageNotFoundError:
        return "source checkout"


@cache
def code_digest(package: Path = Path(__file__).parents[2]) -> str:
    """Returns a digest of the code that measures and stores. It is the same on every system."""
    digest = hashlib.sha256()
    for folder, pattern in _MEASURING_CODE.items():
        sources = (package / folder).rglob(f"[!.]{pattern}")
        for name in sorted(source.relative_to(package).as_posix() for source in sources):
            digest.update(
                b"%s\0%s\0" % (name.encode(), (package / name).read_bytes().replace(b"\r\n", b"\n"))
            )
    return digest.hexdigest()[:12]

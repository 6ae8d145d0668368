"""The digests that tell whether two runs had the same inputs."""

import hashlib
from pathlib import Path


def digest_of(*parts: str | Path) -> str:
    """Returns one digest of texts and of the contents of files."""
    whole = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as stream:
                whole.update(hashlib.file_digest(stream, "sha256").digest())
        else:
            whole.update(hashlib.sha256(part.encode()).digest())
    return whole.hexdigest()[:16]

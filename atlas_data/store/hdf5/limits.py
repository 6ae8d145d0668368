"""How much a file may ask of its reader. Later versions may raise a limit, but never lower one."""

from dataclasses import dataclass

from gematlas.atlas_data.util.units import GIB, KIB, MIB

FILE_BYTES = 512 * MIB
ARRAY_BYTES = 256 * MIB
"""One array, or one chunk of it, unpacked. A character counts four bytes, as in NumPy."""
TOTAL_BYTES = GIB
CHUNKS = 1 << 14
"""Of all arrays together."""
OBJECTS = 10_000
"""Groups and datasets."""
DEPTH = 16
ATTRIBUTES = 1024
"""Of one object."""
ALL_ATTRIBUTES = 100_000
DIMENSIONS = 8
RECORDS = 256
NAME_CHARACTERS = 255
TEXT_CHARACTERS = 64 * KIB
"""Of an attribute, or of a finding's value."""
LIST_ELEMENTS = 4096
"""Of an attribute, or of a finding's value."""
LISTING_LINES = 1 << 18


class RefusedError(Exception):
    """The file holds what no atlas may. The message goes on from "FILE is refused: "."""


def at_most(amount: int, limit: int, subject: str, things: str) -> None:
    if amount > limit:
        raise RefusedError(f"{subject} has {amount:,} {things}, and the limit is {limit:,}")


@dataclass
class Budget:
    """What one file has declared so far."""

    objects: int = 0
    attributes: int = 0
    chunks: int = 0
    bytes: int = 0

    def spend(self, *, objects: int = 0, attributes: int = 0, chunks: int = 0, bytes: int = 0) -> None:
        self.objects += objects
        self.attributes += attributes
        self.chunks += chunks
        self.bytes += bytes
        at_most(self.objects, OBJECTS, "it", "or more groups and datasets")
        at_most(self.attributes, ALL_ATTRIBUTES, "it", "or more attributes")
        at_most(self.chunks, CHUNKS, "it", "or more chunks")
        at_most(self.bytes, TOTAL_BYTES, "it", "or more bytes unpacked")

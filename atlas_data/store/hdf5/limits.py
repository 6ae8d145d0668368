"""Limits on the size of a file and its parts. Later versions may raise a limit, but never lower one."""

from dataclasses import dataclass

from gematlas.atlas_data.util.units import GIB, KIB, MIB

FILE_BYTES = 512 * MIB
ARRAY_BYTES = 256 * MIB
"""The size of one array or chunk, unpacked. A character counts four bytes, as in NumPy."""
TOTAL_BYTES = GIB
CHUNKS = 1 << 14
"""The chunks of all arrays together."""
OBJECTS = 10_000
"""The groups and datasets of a file."""
DEPTH = 16
ATTRIBUTES = 1024
"""The attributes of one group or dataset."""
ALL_ATTRIBUTES = 100_000
DIMENSIONS = 8
RECORDS = 256
NAME_CHARACTERS = 255
TEXT_CHARACTERS = 64 * KIB
"""The length of the text in an attribute or a finding."""
LIST_ELEMENTS = 4096
"""The length of the text in an attribute or a finding."""
LISTING_LINES = 1 << 18


class RefusedError(Exception):
    """A file holds something that is not allowed. The message follows "FILE is refused: "."""


def at_most(amount: int, limit: int, subject: str, things: str) -> None:
    if amount > limit:
        raise RefusedError(f"{subject} has {amount:,} {things}, and the limit is {limit:,}")


@dataclass
class Budget:
    """Adds up what one file has declared so far, and refuses it as soon as a limit is passed."""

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

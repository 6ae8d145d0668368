"""The failures that a user can act on."""


class GemAtlasError(Exception):
    """A failure whose message names the cause and, where there is one, the cure."""


class AtlasError(GemAtlasError):
    """An atlas cannot be read or written, or lacks what was asked of it."""

"""The errors that a user can act on."""


class GemAtlasError(Exception):
    """An error whose message names the cause and, where there is one, the fix."""


class AtlasError(GemAtlasError):
    """An atlas cannot be read or written, or lacks what was asked of it."""

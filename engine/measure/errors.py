"""The error by which inference declines to guess."""


class InconclusiveError(Exception):
    """The data support no answer. The message is the reason that the finding will carry."""

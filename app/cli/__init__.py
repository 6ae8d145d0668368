"""The command line: one module a command, registered in `commands`."""

from gematlas.app.cli.commands import main

__all__ = ["main"]

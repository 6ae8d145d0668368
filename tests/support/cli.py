"""Runs the command line as a user would."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from gematlas.app.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def gematlas(*arguments):
    """One command, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return Outcome(stop.code, out.getvalue(), err.getvalue())

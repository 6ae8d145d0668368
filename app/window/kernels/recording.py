"""Runs `gematlas trace` on the user's program, in a child process."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from gematlas.app.window.state.child import Child
from gematlas.app.window.state.work import Work
from gematlas.atlas_data import GemAtlasError

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SHELL_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1", "&>"}


def split_command(text: str) -> tuple[dict[str, str], list[str]]:
    """Returns the variables that a typed command sets, and its words. No shell is involved."""
    try:
        words = [os.path.expanduser(word) for word in shlex.split(text)]  # noqa: PTH111 - Path would edit a word
    except ValueError as error:
        raise GemAtlasError(f"The command cannot be read: {str(error).lower()}.") from error
    if operator := next((word for word in words if word in _SHELL_OPERATORS), ""):
        raise GemAtlasError(f"The command does not run in a shell, so it cannot use {operator}.")
    variables = {}
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
        variables[assignment[1]] = os.path.expanduser(assignment[2])  # noqa: PTH111
        del words[0]
    if not words:
        raise GemAtlasError("Type the command that runs your program, such as: python train.py")
    return variables, words


@dataclass(frozen=True)
class TraceRequest:
    command: list[str]
    variables: Mapping[str, str]
    folder: Path
    output: Path
    kernel: str = ""
    skip: int = 0
    count: int = 0
    """0 is no limit."""
    atlas: Path | None = None
    instructions: bool = False

    @property
    def arguments(self) -> list[str]:
        options = {"--kernel": self.kernel, "--skip": self.skip, "--count": self.count, "--atlas": self.atlas}
        given = [f"{name}={value}" for name, value in options.items() if value]
        given += ["--instructions"] * self.instructions
        return ["trace", "-o", str(self.output), "--force", *given, "--", *self.command]


def _identity(path: Path) -> tuple[int, int] | None:
    """Returns something that changes when the file is replaced."""
    try:
        return path.stat().st_ino, path.stat().st_mtime_ns
    except OSError:
        return None


class Recording(Work):
    """It succeeds with the trace's path if any kernel was recorded, even if the program then failed."""

    printed = Signal(str)
    """Carries a piece of what the program or the tracer printed."""
    logged = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.child = Child(self)
        self.complete = False
        """Whether the last program ran to its end without an error."""
        self._output = Path()
        self._before: tuple[int, int] | None = None
        self._stopping = False
        self.child.printed.connect(self.printed)
        self.child.warned.connect(self.printed)
        self.child.ended.connect(self._on_end)

    def start(self, request: TraceRequest) -> None:
        if not self.running:
            self._output, self._before, self._stopping = request.output, _identity(request.output), False
            self.logged.emit(shlex.join(["gematlas", *request.arguments]))
            self._begin("The program is running…")
            self.child.start(request.arguments, request.folder, request.variables)

    def cancel(self) -> None:
        if self.running and not self._stopping:
            self._stopping = True
            self._advance(None, "Stopping the program…")
            self.child.stop()

    def _on_end(self, cause: str) -> None:
        written, self.complete = _identity(self._output) != self._before, not cause
        if written:
            ending = "The program was stopped" if self._stopping else "The program failed"
            self._end(f"{ending}. The kernels that finished are in {self._output.name}." * bool(cause))
            self.succeeded.emit(self._output)
        elif self._stopping:
            self._end("Cancelled before any kernel had finished.")
        else:
            reason = cause.partition("\nError: ")[2]
            self._end(" ".join(reason.split()) or "No trace was written. The output says why.", failed=True)
        self.logged.emit(self.message or f"Wrote {self._output}")

"""Lists the commands, and turns their errors into a message and an exit status.

Command modules import the engine and Qt inside their functions. Each command then starts quickly, and works
where the others' libraries cannot load.
"""

import io
import sys
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from gematlas.app.cli.bench import bench
from gematlas.app.cli.build_plugin import build_plugin
from gematlas.app.cli.check_config import check_config
from gematlas.app.cli.compare import compare
from gematlas.app.cli.copy_study import copy_study
from gematlas.app.cli.devices import devices
from gematlas.app.cli.edit import edit
from gematlas.app.cli.explain import explain as explain_traffic
from gematlas.app.cli.export import export
from gematlas.app.cli.hand_over import hand_over
from gematlas.app.cli.locate import locate
from gematlas.app.cli.open import open_
from gematlas.app.cli.probe import probe
from gematlas.app.cli.render import render
from gematlas.app.cli.replay import replay
from gematlas.app.cli.show import show
from gematlas.app.cli.simulate import simulate
from gematlas.app.cli.terminal import complain
from gematlas.app.cli.trace import trace
from gematlas.app.cli.trace_operators import trace_operators
from gematlas.app.cli.verify import verify
from gematlas.app.support.failures import explain, wants_tracebacks
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.lifeline import hold_lifeline
from gematlas.atlas_data.util.paths import real
from gematlas.atlas_data.util.version import installed_version

COMMANDS: dict[str, Callable[..., None]] = {
    "open": open_,
    "devices": devices,
    "probe": probe,
    "show": show,
    "render": render,
    "export": export,
    "hand-over": hand_over,
    "check-config": check_config,
    "build-plugin": build_plugin,
    "replay": replay,
    "verify": verify,
    "locate": locate,
    "trace": trace,
    "trace-operators": trace_operators,
    "explain": explain_traffic,
    "compare": compare,
    "edit": edit,
    "bench": bench,
    "simulate": simulate,
    "copy-study": copy_study,
}
_LINUX_ONLY = {"trace", "trace-operators", "build-plugin", "simulate"}


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exits with 0 when done, 1 after a failure or when problems were found, 2 on wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    hold_lifeline()
    try:
        application()(_with_command(sys.argv[1:] if arguments is None else arguments), prog_name="gematlas")
    except GemAtlasError as error:
        complain(str(error))
        sys.exit(1)
    except Exception as error:
        if wants_tracebacks():
            raise
        complain(explain(error))
        sys.exit(1)
    sys.exit(0)


def application() -> typer.Typer:
    made = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    made.callback()(_gematlas)
    for name, command in COMMANDS.items():
        made.command(name)(_with_checks(name, command))
    return made


def _with_checks(name: str, command: Callable[..., None]) -> Callable[..., None]:
    """Makes a command check the operating system and all of its paths before it starts."""

    @wraps(command)
    def checked(**arguments: Any) -> None:
        if name in _LINUX_ONLY and sys.platform != "linux":
            raise GemAtlasError(f"`gematlas {name}` runs only on Linux.")
        for value in arguments.values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Path):
                    real(item)
        command(**arguments)

    return checked


def _with_command(arguments: Sequence[str]) -> list[str]:
    """Adds the word `open` if the arguments start with an atlas and not with a command."""
    if arguments:
        first = arguments[0]
        word = first.replace("-", "").replace("_", "").isalpha()
        mistyped = word and not Path(first).is_file() and get_close_matches(first, COMMANDS)
        if first in COMMANDS or first.startswith("-") or mistyped:
            return list(arguments)
    return ["open", *arguments]


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"gematlas {installed_version()}")
        raise typer.Exit


def _serve(wanted: bool) -> None:
    """Serves one request on standard input. An `ssh://` device runs this on the other machine."""
    if wanted:
        from gematlas.engine.remote.server import serve

        serve()
        raise typer.Exit


def _gematlas(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    serve: Annotated[bool, typer.Option("--serve", callback=_serve, is_eager=True, hidden=True)] = False,
) -> None:
    """Recover an NVIDIA GPU's memory hierarchy from timing, see it, and export it to Accel-Sim.

    With no command, `gematlas [ATLAS...]` opens the window.
    """

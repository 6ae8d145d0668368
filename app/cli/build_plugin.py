"""The command `gematlas build-plugin`, which compiles the simulator plug-in into an export."""

from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.options import AccelSimOption
from gematlas.app.cli.overwriting import ForceOption, confirm_overwrite
from gematlas.app.cli.terminal import say


def build_plugin(
    export: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of an accel-sim-1 export.")],
    accel_sim: AccelSimOption,
    force: ForceOption = False,
) -> None:
    """Compile the plug-in that gives an unmodified Accel-Sim 1.x an export's hierarchy, and try it."""
    from gematlas.engine.simulator import plugin
    from gematlas.engine.simulator.installation import Installation

    installation = Installation.at(accel_sim)
    confirm_overwrite([export.expanduser() / plugin.PLUGIN_FILE], force)
    say(f"Compiling against {installation.library}")
    built, parts = plugin.build_plugin(installation, export.expanduser())
    say(f"Wrote {built}. A test kernel ran through it, with these parts on: {', '.join(parts)}.")
    # LD_PRELOAD splits a path at spaces and colons.
    if {" ", ":"} & set(str(built.resolve())):
        say(f"To use it, run the simulator from that folder with LD_PRELOAD=./{built.name}")
    else:
        say(f"To use it, run the simulator with LD_PRELOAD={built.resolve()}")

"""Rewrites the list of commands in reference/command-line.md from their help texts.

Run it after changing a command: python docs/generate_command_line.py
"""

import inspect
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any, get_type_hints

import typer

from gematlas.app.cli.commands import COMMANDS, application

PAGE = Path(__file__).parent / "reference" / "command-line.md"
_MARKER = "<!-- The rest of this page is written by `python docs/generate_command_line.py`. -->"


def current_page() -> str:
    """Returns the page with its introduction as it stands, and the commands as they are now."""
    introduction = PAGE.read_text("utf-8").partition(_MARKER)[0]
    group: Any = typer.main.get_command(application())
    rows = [f"| [`{name}`](#{name}) | {_cell(_summary(function))} |" for name, function in COMMANDS.items()]
    index = "\n".join(["## Commands", "", "| Command | What it does |", "|---|---|", *rows])
    sections = [_section(name, function, group.commands[name].params) for name, function in COMMANDS.items()]
    return introduction + "\n\n".join([_MARKER, index, *sections]) + "\n"


def _summary(function: Callable[..., None]) -> str:
    return (inspect.getdoc(function) or "").partition("\n\n")[0]


def _section(name: str, function: Callable[..., None], parameters: list[Any]) -> str:
    types = get_type_hints(function)
    usage, rows = [f"gematlas {name}"], []
    options: list[str] = []
    last: list[str] = []
    for parameter in parameters:
        if parameter.hidden:
            continue
        value = _placeholder(parameter, types[parameter.name])
        if parameter.param_type_name == "argument":
            spelling = value
            (last if value.startswith("--") else usage).append(value if parameter.required else f"[{value}]")
        else:
            flags = sorted(parameter.opts, key=len)
            spelling = f"{', '.join([*flags, *parameter.secondary_opts])} {value}".strip()
            options += [f"{flags[-1]} {value}"] * parameter.required
        rows.append(f"| `{_cell(spelling)}` | {_cell(parameter.help or '')} | {_default(parameter)} |")
    if any(parameter.param_type_name == "option" and not parameter.required for parameter in parameters):
        options.append("[OPTIONS]")
    table = "\n".join(["| Argument | Meaning | Default |", "|---|---|---|", *rows])
    line = " ".join([*usage, *options, *last])
    return f"### {name}\n\n```sh\n{line}\n```\n\n{inspect.getdoc(function)}\n\n{table}"


def _placeholder(parameter: Any, kind: Any) -> str:
    """Returns what stands for a parameter's value, such as `FILE`, `PROBE...` or `l2|l1`."""
    if getattr(parameter, "is_flag", False):
        return ""
    if isinstance(kind, type) and issubclass(kind, Enum):
        return parameter.metavar or "|".join(choice.value for choice in kind)
    text: str = parameter.metavar or parameter.name.upper()
    text = text if parameter.required else text.replace("[", "").replace("]", "")
    return text + "..." * (parameter.nargs == -1 and "..." not in text)


def _default(parameter: Any) -> str:
    if parameter.default is None or parameter.default is False or parameter.default == "":
        return ""
    return "On" if parameter.default is True else f"`{parameter.default}`"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")

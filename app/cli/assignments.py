"""Reads the options `--preset NAME` and `--set PROBE.PARAM=VALUE`."""

import re

import typer

from gematlas.atlas_data.util.text import as_typed
from gematlas.atlas_data.util.typed_numbers import NumberError


def probe_request(
    preset: str, names: list[str], assignments: list[str]
) -> tuple[list[str], dict[str, dict[str, int]]]:
    """Returns the probes to run and their parameters. It checks them before any device is opened."""
    from gematlas.engine.measure.probe import ParameterError
    from gematlas.engine.probes.catalogue import probe_named
    from gematlas.engine.run.presets import preset_named

    try:
        chosen = preset_named(as_typed(preset))
        settings = {name: dict(values) for name, values in chosen.settings.items()}
        for name in names:
            probe_named(name)
        for assignment in assignments:
            name, key, text = _parts(assignment)
            probe = probe_named(name)
            try:
                value = probe.parameter_named(key).read(text)
            except NumberError as error:
                raise ParameterError(f"{probe.name}.{key}: {error}") from error
            probe.configure({key: value})
            settings.setdefault(probe.name, {})[key] = value
    except ParameterError as error:
        raise typer.BadParameter(str(error)) from error
    return names or list(chosen.probes), settings


def _parts(assignment: str) -> tuple[str, str, str]:
    parts = re.fullmatch(r"([\w-]+)\.([\w-]+)\s*=(.*)", as_typed(assignment))
    if not parts:
        raise typer.BadParameter(
            f"{assignment} is not PROBE.PARAM=VALUE. `gematlas probe --list` names them.", param_hint="--set"
        )
    return parts[1], parts[2].lower().replace("-", "_"), parts[3]

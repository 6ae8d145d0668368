"""What programs and scripts may rely on: the Python interface, the commands and the names they take."""

import inspect
from dataclasses import fields
from pathlib import Path

import typer

from gematlas import atlas_data, engine
from gematlas.app.cli.commands import application
from gematlas.app.report.exports import FORMATS
from gematlas.app.views.names import VIEWS
from gematlas.atlas_data import AtlasError, GemAtlasError, Status, load
from gematlas.atlas_data.accel_sim.traces.report import FORMAT_NAME as TRACE_FORMAT
from gematlas.atlas_data.study.model import STEPS
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.probes.l2.slices.mapping import BufferMap
from gematlas.engine.run.presets import PRESETS
from gematlas.engine.run.verify import checks_named
from gematlas.engine.workloads import scored
from gematlas.engine.workloads.catalogue import SELECTIONS

PINNED = set((Path(__file__).parent / "fixtures" / "public_surface.txt").read_text("utf-8").splitlines())


def python_names():
    atlas = load("h100")
    finding = atlas.findings["l1.latency"]
    functions = {
        "load": load,
        "map_buffer": engine.map_buffer,
        "Atlas.evidence": atlas.evidence,
        **{
            f"Atlas.{cache}.{name}": getattr(getattr(atlas, cache), name)
            for cache in ("l1", "l2")
            for name in ("locate", "replay", "equations")
        },
        **{f"map_buffer().{name}": getattr(BufferMap, name) for name in ("locate", "page_map")},
    }
    for name, function in functions.items():
        for place, item in enumerate(
            p for p in inspect.signature(function).parameters.values() if p.name != "self"
        ):
            yield f"{name} argument {place} {item.replace(annotation=item.empty)}"
        yield f"{name}()"
    for module in (atlas_data, engine):
        yield from (f"{module.__name__}.{name}" for name in module.__all__ if hasattr(module, name))
    for cache in ("l1", "l2"):
        yield f"Atlas.{cache}.locate() gives {', '.join(getattr(atlas, cache).locate(0)._fields)}"
    attributes = {
        "Atlas.card": (
            atlas.card,
            ("name", "title", "simulated", "hypothetical", "compute_capability", "sms"),
        ),
        "Atlas.l2": (atlas.l2, ("size",)),
        "Atlas.evidence()": (atlas.evidence(finding.evidence), ("data", "axes", "unit", "description")),
        "Finding": (finding, [item.name for item in fields(finding)]),
    }
    for owner, (value, names) in attributes.items():
        yield from (f"{owner}.{name}" for name in names if hasattr(value, name))
    yield from (f"Status.{status.name} = {status}" for status in Status)
    yield f"AtlasError is a GemAtlasError: {issubclass(AtlasError, GemAtlasError)}"


def command_line():
    """Positions and defaults too, since a script leans on them as much as on a name."""
    root = typer.main.get_command(application())
    for name, command in {"": root, **root.commands}.items():
        start = f"gematlas {name}".strip()
        yield start
        arguments = [item for item in command.params if item.param_type_name == "argument"]
        for item in command.params:
            words = [f"argument {arguments.index(item)}"] if item in arguments else item.opts
            traits = {
                "flag": getattr(item, "is_flag", False),
                "required": item.required,
                "several": item.multiple or item.nargs == -1,
                f"default {item.default}": item.default is not None and item.default is not False,
            }
            if not getattr(item, "hidden", False):
                yield from (" ".join([start, word, *filter(traits.get, traits)]) for word in words)


def names_that_commands_take():
    names = {
        "probe": PROBES,
        "parameter": [f"{name}.{item.name}" for name, probe in PROBES.items() for item in probe.parameters],
        "preset": PRESETS,
        "view": VIEWS,
        "format": [*FORMATS, TRACE_FORMAT],
        "check": [check.name for check in checks_named(())],
        "workload": [*SELECTIONS, *(workload.name for workload in scored.WORKLOADS)],
        "step": STEPS,
    }
    return (f"{kind} {name}" for kind, members in names.items() for name in members)


def surface():
    return {*python_names(), *command_line(), *names_that_commands_take()}


def test_nothing_public_is_lost_or_changed():
    assert sorted(PINNED - surface()) == [], "released programs rely on these"


def test_nothing_becomes_public_by_accident():
    assert sorted(surface() - PINNED) == [], "if these are to stay for ever, list them in public_surface.txt"

"""The `accel-sim-1` export: a folder for Accel-Sim 1.x with GPGPU-Sim 4.2, and for the plug-in."""

from collections.abc import Iterable, Sequence

from gematlas.atlas_data.accel_sim.export import core, memory, sm_caches, trace_config
from gematlas.atlas_data.accel_sim.export.calibration import Calibration, shipped_calibration
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.notes import notes
from gematlas.atlas_data.accel_sim.export.options import Section, comment
from gematlas.atlas_data.accel_sim.export.plugin.params import PARAMS_FILE, params
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.version import installed_version

_SIMULATED = "SIMULATED: this atlas was probed from a twin. None of its values was measured on hardware."
_HYPOTHETICAL = (
    "HYPOTHETICAL: this atlas was edited, and describes a card that does not exist. "
    "A line marked `hypothetical` follows from the edit."
)
ORIGINS = (
    "Each line says where its value comes from:",
    "  measured    a probe's finding, named by its key",
    "  driver      reported by the CUDA driver",
    "  calibrated  corrected so that simulated microbenchmarks give the measured figure",
    "  assumed     chosen by this export, and not known of the card",
)
_PREFACE = (
    "For Accel-Sim 1.x with GPGPU-Sim 4.2. NOTES.md says how to run it.",
    "",
    *ORIGINS,
)
_TRACE_PREFACE = ("Only for traces: give it after gpgpusim.config.",)
_PARAMS_PREFACE = (
    "For the GemAtlas plug-in: see NOTES.md. A later line overrides an earlier one.",
    "",
    *ORIGINS,
)


def accel_sim_1_files(
    atlas: Atlas, calibration: Calibration | None = None, instructions: Sequence[str] = ()
) -> dict[str, str]:
    """Returns the text of each file. `instructions` replace the section of NOTES.md on running it."""
    facts = Facts(atlas, calibration or shipped_calibration())
    plugin = params(facts)
    return simulator_files(facts) | {
        PARAMS_FILE: params_file(atlas, plugin.sections),
        "NOTES.md": notes(heading(atlas), sections(facts), plugin.sections, plugin.omitted, instructions),
    }


def simulator_files(facts: Facts) -> dict[str, str]:
    return {
        "gpgpusim.config": config_file(facts.atlas, _PREFACE, sections(facts)),
        # PTX mode aborts on the trace front end's options, so they have a file of their own.
        "trace.config": config_file(facts.atlas, _TRACE_PREFACE, trace_config.sections(facts)),
    }


def params_file(atlas: Atlas, sections: Iterable[Section]) -> str:
    return config_file(atlas, _PARAMS_PREFACE, sections, prefix="")


def sections(facts: Facts) -> list[Section]:
    """Builds all sections of gpgpusim.config."""
    return [section(facts) for section in _SECTIONS]


def heading(atlas: Atlas) -> list[str]:
    """Returns the title of every file, followed by a warning if the card is not a real one."""
    title = f"{atlas.card.title}, exported by GemAtlas {installed_version()}"
    return [title, *[_SIMULATED] * atlas.card.simulated, *[_HYPOTHETICAL] * atlas.card.hypothetical]


def config_file(atlas: Atlas, preface: Iterable[str], sections: Iterable[Section], prefix: str = "-") -> str:
    lines = [line for text in heading(atlas) for line in comment(text)]
    lines += [f"# {line}".rstrip() for line in ("", *preface)]
    for section in sections:
        lines += ["", *section.lines(atlas.card.simulated, prefix)]
    return "\n".join(lines) + "\n"


def _reporting(facts: Facts) -> Section:
    section = Section("Reporting")
    section.assume("visualizer_enabled", 0, "no AerialVision log")
    section.assume("gpgpu_memlatency_stat", 14, "print memory latencies")
    return section


_SECTIONS = (
    core.sms,
    sm_caches.l1_and_shared,
    sm_caches.read_only_caches,
    memory.crossbar,
    memory.l2,
    memory.dram,
    core.pipelines,
    core.ptx_timings,
    _reporting,
)

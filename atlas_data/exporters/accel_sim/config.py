"""The `accel-sim-1` export: a gpgpusim.config for Accel-Sim 1.x with GPGPU-Sim 4.2."""

from collections.abc import Callable, Iterable

from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.exporters.accel_sim import core, memory, sm_caches
from gematlas.atlas_data.exporters.accel_sim.facts import Facts
from gematlas.atlas_data.exporters.accel_sim.options import Section, comment
from gematlas.atlas_data.version import installed_version

_SIMULATED = "SIMULATED: this atlas was probed from a twin. None of its values was measured on hardware."
_PREFACE = (
    "For Accel-Sim 1.x with GPGPU-Sim 4.2. PTX mode reads this file from the working folder. For traces:",
    "  accel-sim.out -config gpgpusim.config -config trace.config -trace TRACES/kernelslist.g",
    "",
    "Each option says where its value comes from:",
    "  measured  a probe's finding, named by its key",
    "  driver    reported by the CUDA driver",
    "  assumed   chosen by this export, and not known of the card",
    "",
    "Latencies are not calibrated against the simulator. Its queues and pipelines add cycles of their own,",
    "so simulated accesses do not take exactly as long as the card's. Measured bandwidths are not used.",
)


def accel_sim_1_files(atlas: Atlas) -> dict[str, str]:
    # PTX mode aborts on the trace front end's options, so they have a file of their own.
    return {
        "gpgpusim.config": _file(atlas, _PREFACE, _SECTIONS),
        "trace.config": _file(
            atlas, ("Only for traces: give it after gpgpusim.config.",), (core.trace_timings,)
        ),
    }


def _file(atlas: Atlas, preface: Iterable[str], sections: Iterable[Callable[[Facts], Section]]) -> str:
    facts, simulated = Facts(atlas), atlas.card.simulated
    lines = comment(f"{atlas.card.title}, exported by GemAtlas {installed_version()}")
    lines += comment(_SIMULATED) if simulated else []
    lines += [f"# {line}".rstrip() for line in ("", *preface)]
    for section in sections:
        lines += ["", *section(facts).lines(simulated)]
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

"""The `accel-sim-2` export: the 1.x config, with what 2.0 adds. It follows 2.0's source, and was not run."""

from dataclasses import dataclass, replace
from typing import Any

from gematlas.atlas_data.accel_sim.export import config, notes, trace_config
from gematlas.atlas_data.accel_sim.export.clocks import Channels, cited_clocks
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Option, Origin, Section, Source, assumed
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas

_UNTESTED = "NOT TESTED BY RUNNING: written from the source of Accel-Sim 2.0, and calibrated on 1.x only."
_PREFACE = ("For Accel-Sim 2.0. NOTES.md says how to run it.", "", _UNTESTED, "", *config.ORIGINS)
_ALSO_ASSUMED = (
    "2.0's queues add as many cycles as those of 1.x, on which latencies and bandwidths were calibrated.",
    "The request coalescer in front of L2 is off: no probe measures one.",
)

_POLYNOMIAL_MODULO = 6
_HASHED_GROUPS = (16, 32, 64)
"""That routing hashes over this many groups of slices, with any odd number of slices in each."""
_MAX_ROUNDING = 0.05
"""The slice count matters more than the partitions, so it is changed by no more than this for their sake."""
_NEWEST_TARGET = 90
_WARPGROUP_UNIT, _WARPGROUP_TIMING = 5, (128, 32)


@dataclass(frozen=True)
class _OnePartition(Facts):
    """The findings as one of two partitions sees them.

    The crossing has its own option, so no mean includes it.
    """

    def knows(self, *keys: schema.Key[Any]) -> bool:
        return not {schema.L2_PARTITIONS, schema.DRAM_LATENCY_FAR} & set(keys) and super().knows(*keys)


def accel_sim_2_files(atlas: Atlas) -> dict[str, str]:
    facts = Facts(atlas)
    channels = Channels.of(facts)
    hashed = _hashed_count(channels.slices)
    split = (
        hashed is not None and facts.knows(schema.L2_PARTITIONS) and facts.count(schema.L2_PARTITIONS) == 2
    )
    # 2.0 crashes if it cannot give both partitions the same number of SMs.
    split = split and facts.sms % 2 == 0
    sections = config.sections(_OnePartition(atlas) if split else facts)
    changes = _newer_core(facts)
    if hashed is not None and (split or hashed == channels.slices):
        _route(facts, hashed, changes, sections)
    partitions = _partitions(facts) if split else _one_partition(facts, channels.slices)
    sections.insert([section.title for section in sections].index("L2") + 1, partitions)
    replaced = {option.name: option for option in changes.options}
    for section in sections:
        section.options = [_mark_calibration(replaced.get(option.name, option)) for option in section.options]
    return {
        "gpgpusim.config": config.config_file(atlas, _PREFACE, sections),
        "trace.config": config.config_file(
            atlas,
            (_UNTESTED, "Give it after gpgpusim.config."),
            [*trace_config.sections(facts), _warpgroups()],
        ),
        "NOTES.md": _notes(atlas, sections),
    }


def _hashed_count(slices: int) -> int | None:
    """Returns the nearest slice count that the routing of 2.0's two-partition configs takes, if it is near
    enough.
    """
    nearest = round(slices / _HASHED_GROUPS[0]) * _HASHED_GROUPS[0]
    fits = nearest & -nearest in _HASHED_GROUPS and abs(nearest - slices) <= _MAX_ROUNDING * slices
    return nearest if fits else None


def _newer_core(facts: Facts) -> Section:
    major, minor = facts.card.compute_capability
    changes = Section("")
    for name in ("gpgpu_ptx_force_max_capability", "gpgpu_occupancy_sm_number"):
        changes.assume(name, min(10 * major + minor, _NEWEST_TARGET), "the nearest target that 2.0 knows")
    return changes


def _route(facts: Facts, slices: int, changes: Section, sections: list[Section]) -> None:
    found = Channels.of(facts)
    changes.assume("gpgpu_memory_partition_indexing", _POLYNOMIAL_MODULO, "the simulator's polynomial hash")
    l2 = next(section for section in sections if section.title == "L2")
    l2.limits = [limit for limit in l2.limits if not limit.startswith("how addresses reach")]
    l2.limits.insert(0, "how addresses reach the slices. The simulator's polynomial hash stands in.")
    if slices == found.slices:
        return
    l2.limits = [
        limit.replace(f"only {found.count} equal", f"only {slices // 2} equal") for limit in l2.limits
    ]
    l2.limits.insert(
        0,
        f"{found.source.detail}. The hash takes multiples of {_HASHED_GROUPS[0]}, so {slices} stand in, "
        f"and L2's size is off by {slices / found.slices - 1:+.0%}.",
    )
    changes.set("gpgpu_n_mem", slices // 2, assumed(f"{slices} slices, 2 to a channel"), found.source)
    changes.assume("gpgpu_n_sub_partition_per_mchannel", 2, "slices of a channel")
    clocks, sources = cited_clocks(facts)
    clocks = clocks._replace(
        l2=round(clocks.l2 * found.slices / slices), dram=round(clocks.dram * found.count / (slices // 2))
    )
    scaled = assumed(f"the same bandwidths from {slices} slices")
    changes.set("gpgpu_clock_domains", ":".join(map(str, clocks)), sources[0], *sources[1:], scaled)


def _partitions(facts: Facts) -> Section:
    section = Section("Partitions")
    section.set("gpgpu_n_chiplet_partition", 2, facts.cite(schema.L2_PARTITIONS))
    keys = (schema.L2_LATENCY_FAR, schema.L2_LATENCY_NEAR)
    if facts.knows(*keys):
        far, near = map(facts.number, keys)
        half = assumed("half their difference, for each direction")
        section.set("inter_chiplet_queue_latency", max(round((far - near) / 2), 1), facts.cite(*keys), half)
    else:
        section.set("inter_chiplet_queue_latency", 100, facts.fallback("the simulator's default", *keys))
    section.assume("inter_chiplet_queue_size", 256, "requests")
    section.assume("gpgpu_chiplet_interleave", 0, "the first half of the SMs is in partition 0")
    for keys_quoted, instead in (
        ((schema.L2_PARTITION_MASK,), "Partitions alternate at the simulator's default stride of 8 KiB."),
        ((schema.GPC_PARTITIONS,), "Each partition has half of the SMs."),
        ((schema.LINK_PARTITION_BANDWIDTH,), "Each slice has a link of its own to the other partition."),
        (
            (schema.L2_COHERENCE("near_store", "copy"),),
            "A write that misses is passed on to the other partition.",
        ),
    ):
        if quoted := facts.quote(*keys_quoted):
            section.limits.append(f"{quoted}. {instead}")
    return section


def _one_partition(facts: Facts, slices: int) -> Section:
    section, name = Section("Partitions"), "gpgpu_n_chiplet_partition"
    if not facts.knows(schema.L2_PARTITIONS):
        section.set(name, 1, facts.fallback("one partition", schema.L2_PARTITIONS))
    elif facts.count(schema.L2_PARTITIONS) == 1:
        section.set(name, 1, facts.cite(schema.L2_PARTITIONS))
    else:
        section.set(name, 1, assumed("one partition"), facts.cite(schema.L2_PARTITIONS))
        section.limits.append(
            f"{facts.quote(schema.L2_PARTITIONS)} with {slices} slices and {facts.sms} SMs. 2.0 needs an "
            f"even count of SMs for two, and its own configs have a multiple of {_HASHED_GROUPS[0]} slices. "
            "The slice count is kept instead."
        )
    return section


def _warpgroups() -> Section:
    section, (latency, interval) = Section("Warpgroup matrix instructions"), _WARPGROUP_TIMING
    section.assume(f"specialized_unit_{_WARPGROUP_UNIT}", f"1,4,{latency},4,4,GMMA", "one for each scheduler")
    name = f"trace_opcode_latency_initiation_spec_op_{_WARPGROUP_UNIT}"
    section.assume(name, f"{latency},{interval}", "latency, interval")
    return section


def _mark_calibration(option: Option) -> Option:
    def marked(source: Source) -> Source:
        return (
            replace(source, detail=f"{source.detail} in 1.x")
            if source.origin is Origin.CALIBRATED
            else source
        )

    return replace(option, sources=tuple(map(marked, option.sources)))


def _notes(atlas: Atlas, sections: list[Section]) -> str:
    title, *warnings = map(notes.inert, config.heading(atlas))
    blocks = [f"# {title}\n", *(f"**{warning}**\n" for warning in (*warnings, _UNTESTED))]
    blocks.append(
        f"## Running it\n\n```sh\n{notes.RUN_COMMANDS}\n```\n\n"
        "Check a microbenchmark before you trust a time.\n"
    )
    blocks.append(
        notes.listed("Assumed", [*notes.ALWAYS_ASSUMED, *_ALSO_ASSUMED, *notes.fallbacks(sections)])
    )
    blocks.append(notes.listed("What the options cannot express", notes.limits(sections)))
    return "\n".join(filter(None, blocks))

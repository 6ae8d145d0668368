"""An export laid over someone's own config: their core model, with our memory hierarchy."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gematlas.atlas_data.accel_sim.check import Dialect, Problem, Severity
from gematlas.atlas_data.accel_sim.check.catalogue import only_for_traces
from gematlas.atlas_data.accel_sim.check.checking import check
from gematlas.atlas_data.accel_sim.check.problems import Rule
from gematlas.atlas_data.accel_sim.check.reading import read_files, read_config, with_trace_config
from gematlas.atlas_data.accel_sim.check.settings import Config, Setting
from gematlas.atlas_data.accel_sim.check.tokens import ConfigFile
from gematlas.atlas_data.accel_sim.export.base_timings import trace_timings
from gematlas.atlas_data.accel_sim.export.notes import listed
from gematlas.atlas_data.accel_sim.export.options import comment
from gematlas.atlas_data.util.export_files import ExportError
from gematlas.atlas_data.util.text import one_line

_MAIN, _TRACE, _NOTES = "gpgpusim.config", "trace.config", "NOTES.md"
# The count of SMs and the clocks go with the hierarchy: its bandwidths and latencies are set for them.
_HIERARCHY = re.compile(
    "(?!accelwattch|trace_).*(cache|l1|l2|dram|icnt|network|inter_|sh?mem|mem_addr|memory_partition|n_mem|"
    "sub_partition|perfect_mem|chiplet|lrc|mem_unit_ports|buffer_size|coalesce|clock_domains|n_clusters|"
    "n_cores_per_cluster|memcpy)",
    re.IGNORECASE,
)
_METHOD = ("gpgpu_flush_l1_cache", "gpgpu_flush_l2_cache", "gpgpu_perf_sim_memcpy")
"""How an experiment starts its kernels is the base's choice, where it makes one."""
_REPAIRED = (Rule.ENCODING, Rule.LINE_ENDINGS, Rule.LOOKALIKE)
"""Faults of the saved file, which the overlay does not inherit."""
_MAX_LISTED = 8
_SECTION_START = "\n\n# --- "
_OPTION_LINE = re.compile(r"^-(\S+) (\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Overlay:
    files: dict[str, str]
    base_files: list[Path]

    def refuse_to_replace_base(self, folder: Path) -> None:
        for name in self.files:
            target = os.path.realpath(os.path.expanduser(folder / name))  # noqa: PTH111
            if any(os.path.realpath(path) == target for path in self.base_files):
                raise ExportError(f"{folder / name} is the base config. Export to another folder.")


def lay_over(files: Mapping[str, str], dialect: Dialect, base_paths: Sequence[Path]) -> Overlay:
    base = _read_base(base_paths, dialect)
    kept = [setting for name, setting in base.settings.items() if not _is_ours(name, base)]
    for_traces = [s for s in kept if only_for_traces(s.name) or s.name.startswith("specialized_unit_")]
    main_preface, *sections = files[_MAIN].rstrip("\n").split(_SECTION_START)
    hierarchy = "".join(_hierarchy_part(section, base) for section in sections)
    source = _file_names(base)
    origin = "\n".join(comment(f"Laid over {source}. A line marked `base` is kept from there.")) + "\n"
    derived = trace_timings(base)
    laid = dict(files)
    laid[_MAIN] = f"{main_preface}\n#\n{origin}{_kept(s for s in kept if s not in for_traces)}{hierarchy}"
    laid[_TRACE] = f"{files[_TRACE].split(_SECTION_START)[0]}\n#\n{origin}{_kept(for_traces)}"
    if derived.options:
        laid[_TRACE] += "\n" + "\n".join(derived.lines(False)) + "\n"
    result = check(read_config([ConfigFile(name, laid[name].encode()) for name in (_MAIN, _TRACE)], dialect, None))
    _refuse(result.errors, f"The core model of {source} does not run with this memory hierarchy")
    warnings = [f"{p.place}: {p.message}" for p in result.problems if p.severity is Severity.WARNING]
    blocks = [files[_NOTES], *_notes(base, hierarchy, bool(derived.options)), listed("Warnings", warnings)]
    laid[_NOTES] = "\n".join(filter(None, blocks))
    return Overlay(laid, [Path(name) for name in base.files])


def _read_base(paths: Sequence[Path], dialect: Dialect) -> Config:
    base = read_files(with_trace_config(paths), dialect)
    if "gpgpu_shader_core_pipeline" not in base.settings:
        raise ExportError(f"{_file_names(base)} has no core model: it lacks -gpgpu_shader_core_pipeline.")
    errors = [p for p in check(base).errors if p.rule not in _REPAIRED and not _is_ours(p.option, base)]
    # A name that is only misspelled is read as it was meant.
    errors = [p for p in errors if p.rule is not Rule.UNKNOWN_OPTION or p.option not in base.settings]
    _refuse(errors, f"The base has errors as {dialect} in the part that would be kept")
    return base


def _is_ours(name: str, base: Config) -> bool:
    return bool(_HIERARCHY.match(name)) and not (name in _METHOD and name in base.settings)


def _refuse(errors: list[Problem], message: str) -> None:
    if errors:
        lines = [one_line(f"{error.place}: {error.message}") for error in errors[:_MAX_LISTED]]
        lines += ["`gematlas check-config` lists the rest."] if len(errors) > _MAX_LISTED else []
        raise ExportError("\n".join([f"{message}:", *lines]))


def _hierarchy_part(section: str, base: Config) -> str:
    """An exported section without the options that are the base's to set."""
    lines = [line for line in section.split("\n") if line[:1] != "-" or _is_ours(line[1:].split()[0], base)]
    return "\n# --- " + "\n".join(lines) + "\n" if any(line.startswith("-") for line in lines) else ""


def _kept(settings: Iterable[Setting]) -> str:
    lines = []
    for setting in settings:
        value = setting.value if setting.value.split() == [setting.value] else f'"{setting.value}"'
        where = f"{Path(setting.place.file).name} line {setting.place.line}"
        lines.append(one_line(f"{f'-{setting.name} {value}':<52} # base: {where}") + "\n")
    return "\n# --- Core model of the base ---\n" + "".join(lines) if lines else ""


def _file_names(base: Config) -> str:
    return one_line(" and ".join(Path(name).name for name in base.files))


def _notes(base: Config, hierarchy: str, derived_timings: bool) -> list[str]:
    ours = dict(_OPTION_LINE.findall(hierarchy))
    theirs = {name: setting.value for name, setting in base.settings.items() if _is_ours(name, base)}
    facts = [
        "The core model, its timings and its launch latency are the base's, not those assumed above.",
        "The SM count and all clocks are the card's. Latencies were calibrated with the export's own core.",
    ]
    if derived_timings:
        facts.append("What the base lacked for traces is derived from its PTX timings and its schedulers.")
    if base.number("power_simulation_enabled"):
        facts.append(f"The power model is on: copy `{base.text('accelwattch_xml_file')}` into this folder.")
    replaced = [
        f"`-{name}`: `{value}` became `{ours[name]}`"
        for name, value in theirs.items()
        if ours.get(name, value) != value
    ]
    dropped = [f"`-{name} {value}`" for name, value in theirs.items() if name not in ours]
    dropped += [
        f"`-{p.option}`, which the simulator does not know" for p in base.problems if _unknown(p, base)
    ]
    return [
        listed(f"Laid over {_file_names(base)}", facts),
        listed("Replaced in the base", replaced),
        listed("Dropped from the base, with its memory hierarchy", dropped),
    ]


def _unknown(problem: Problem, base: Config) -> bool:
    return problem.rule in (Rule.UNKNOWN_OPTION, Rule.OTHER_DIALECT) and problem.option not in base.settings

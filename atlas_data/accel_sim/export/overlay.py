"""Lays an export over someone's own config: their core model stays, with the card's memory hierarchy."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gematlas.atlas_data.accel_sim.check import Dialect, Problem, Severity
from gematlas.atlas_data.accel_sim.check.catalogue import OPTIONS, only_for_traces
from gematlas.atlas_data.accel_sim.check.checking import check
from gematlas.atlas_data.accel_sim.check.forks import named_options
from gematlas.atlas_data.accel_sim.check.problems import Rule
from gematlas.atlas_data.accel_sim.check.reading import read_config, read_files, with_trace_config
from gematlas.atlas_data.accel_sim.check.settings import Config, Setting
from gematlas.atlas_data.accel_sim.check.tokens import ConfigFile
from gematlas.atlas_data.accel_sim.check.versions import OLD_POWER_MODEL, RENAMED
from gematlas.atlas_data.accel_sim.export.base_timings import trace_timings
from gematlas.atlas_data.accel_sim.export.notes import listed
from gematlas.atlas_data.accel_sim.export.options import comment
from gematlas.atlas_data.util.export_files import ExportError
from gematlas.atlas_data.util.paths import real
from gematlas.atlas_data.util.text import one_line

_MAIN, _TRACE, _NOTES = "gpgpusim.config", "trace.config", "NOTES.md"
# The count of SMs and the clocks go with the hierarchy, whose bandwidths and latencies are set for them.
_HIERARCHY = re.compile(
    "(?!accelwattch|trace_).*(cache|l1|l2|dram|icnt|network|inter_|sh?mem|mem_addr|memory_partition|n_mem|"
    "sub_partition|perfect_mem|chiplet|lrc|mem_unit_ports|buffer_size|coalesce|clock_domains|n_clusters|"
    "n_cores_per_cluster|memcpy)",
    re.IGNORECASE,
)
_EXPERIMENT_OPTIONS = ("gpgpu_flush_l1_cache", "gpgpu_flush_l2_cache", "gpgpu_perf_sim_memcpy")
"""These say how an experiment starts its kernels, so the base's values stay if it sets them."""
_REPAIRED = (Rule.ENCODING, Rule.LINE_ENDINGS, Rule.LOOKALIKE)
"""Faults in how the base was saved, which the overlay does not inherit."""
_MAX_LISTED_ERRORS = 8
_SECTION_START = "\n\n# --- "
_OPTION_LINE = re.compile(r"^-(\S+) (\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Overlay:
    files: dict[str, str]
    base_files: list[Path]
    remarks: list[str]
    """What the user should be told if the base is a fork's or an older version's."""

    def refuse_to_replace_base(self, folder: Path) -> None:
        for name in self.files:
            if real(folder / name) in map(real, self.base_files):
                raise ExportError(f"{folder / name} is the base config. Export to another folder.")


def lay_over(files: Mapping[str, str], dialect: Dialect, base_paths: Sequence[Path]) -> Overlay:
    """Merges an export's files with a base config. Raises ExportError if the result would not run."""
    base = _read_base(base_paths, dialect)
    kept = [setting for name, setting in base.settings.items() if not _comes_from_export(name, base)]
    own = list(base.fork_options.values())
    main_preface, *sections = files[_MAIN].rstrip("\n").split(_SECTION_START)
    hierarchy = "".join(_hierarchy_part(section, base) for section in sections)
    source = _file_names(base)
    origin = "\n".join(comment(f"Laid over {source}. A line marked `base` is kept from there.")) + "\n"

    def kept_lines(for_traces: bool) -> str:
        core = [setting for setting in kept if _is_for_traces(setting.name) == for_traces]
        # A fork's trace front end may be all that knows an option in its trace.config.
        added = [setting for setting in own if (Path(setting.place.file).name == _TRACE) == for_traces]
        return origin + _section("Core model of the base", core) + _section("The fork's own options", added)

    laid = dict(files)
    laid[_MAIN] = f"{main_preface}\n#\n{kept_lines(for_traces=False)}{hierarchy}"
    laid[_TRACE] = f"{files[_TRACE].split(_SECTION_START)[0]}\n#\n{kept_lines(for_traces=True)}"
    derived = trace_timings(base)
    if derived.options:
        laid[_TRACE] += "\n" + "\n".join(derived.lines()) + "\n"
    result = check(read_config([ConfigFile(n, laid[n].encode()) for n in (_MAIN, _TRACE)], dialect, None))
    _refuse(result.errors, f"The core model of {source} does not run with this memory hierarchy")
    warnings = [f"{p.place}: {p.message}" for p in result.problems if p.severity is Severity.WARNING]
    blocks = [files[_NOTES], *_notes(base, hierarchy, bool(derived.options)), listed("Warnings", warnings)]
    laid[_NOTES] = "\n".join(filter(None, blocks))
    return Overlay(laid, [Path(name) for name in base.files], _remarks(base))


def _read_base(paths: Sequence[Path], dialect: Dialect) -> Config:
    base = read_files(with_trace_config(paths), dialect)
    if "gpgpu_shader_core_pipeline" not in base.settings:
        raise ExportError(f"{_file_names(base)} has no core model: it lacks -gpgpu_shader_core_pipeline.")
    errors = [error for error in check(base).errors if _is_inherited(error, base)]
    _refuse(errors, f"The base has errors as {dialect} in the part that would be kept")
    return base


def _is_inherited(error: Problem, base: Config) -> bool:
    """Tells whether an error of the base would reach the result."""
    name = RENAMED.get(error.option, error.option)
    if error.rule in _REPAIRED or name == OLD_POWER_MODEL:
        return False
    if error.rule is Rule.UNKNOWN_OPTION and (name in base.settings or name in base.fork_options):
        # An old or wrongly punctuated name was read as it was meant, and is written correctly.
        return False
    return name in base.fork_options or not _comes_from_export(name, base)


def _comes_from_export(name: str, base: Config) -> bool:
    return bool(_HIERARCHY.match(name)) and not (name in _EXPERIMENT_OPTIONS and name in base.settings)


def _is_for_traces(name: str) -> bool:
    return only_for_traces(name) or name.startswith("specialized_unit_")


def _refuse(errors: list[Problem], message: str) -> None:
    if errors:
        lines = [one_line(f"{error.place}: {error.message}") for error in errors[:_MAX_LISTED_ERRORS]]
        lines += ["`gematlas check-config` lists the rest."] if len(errors) > _MAX_LISTED_ERRORS else []
        raise ExportError("\n".join([f"{message}:", *lines]))


def _hierarchy_part(section: str, base: Config) -> str:
    """Returns an exported section without the options that the base decides."""
    lines = [
        line
        for line in section.split("\n")
        if line[:1] != "-" or _comes_from_export(line[1:].split()[0], base)
    ]
    return "\n# --- " + "\n".join(lines) + "\n" if any(line.startswith("-") for line in lines) else ""


def _section(title: str, settings: Iterable[Setting]) -> str:
    lines = []
    for setting in settings:
        value = f'"{setting.value}"' if " " in setting.value else setting.value
        if not value and setting.name in OPTIONS[Dialect.TWO]:
            value = '""'
        where = f"{Path(setting.place.file).name} line {setting.place.line}"
        lines.append(one_line(f"{f'-{setting.name} {value}':<52} # base: {where}") + "\n")
    return f"\n# --- {title} ---\n" + "".join(lines) if lines else ""


def _file_names(base: Config) -> str:
    return one_line(" and ".join(Path(name).name for name in base.files))


def _remarks(base: Config) -> list[str]:
    remarks = []
    if base.fork_options:
        remarks.append(
            f"The base is a fork's, and its own options are kept: {named_options([*base.fork_options])}. "
            "They are not adapted to this card, and the stock simulator aborts on them."
        )
    if base.older_version:
        remarks.append(
            f"The base is written for GPGPU-Sim {base.older_version}. The export is translated to 4.2, and a "
            "simulator that is older aborts on its newer options. NOTES.md lists those that the base lacks."
        )
    if base.power_model_dropped:
        remarks.append(
            "The base's power model is GPUWattch, which 4.2 lacks, so power simulation is turned off. "
            "To turn it on again, also name a file with -accelwattch_xml_file."
        )
    return remarks


def _notes(base: Config, hierarchy: str, derived_timings: bool) -> list[str]:
    ours = dict(_OPTION_LINE.findall(hierarchy))
    theirs = {name: each.value for name, each in base.settings.items() if _comes_from_export(name, base)}
    facts = [
        *_remarks(base),
        "The core model, its timings and its launch latency are the base's, not those assumed above.",
        "The SM count and all clocks are the card's. Latencies were calibrated with the export's own core.",
    ]
    if derived_timings:
        facts.append("What the base lacked for traces is derived from its PTX timings and its schedulers.")
    if base.number("power_simulation_enabled"):
        old_model = base.fork_options.get(OLD_POWER_MODEL)
        model = old_model.value if old_model else base.text("accelwattch_xml_file")
        facts.append(f"The power model is on: copy `{model}` into this folder.")
    replaced = [
        f"`-{name}`: `{value}` became `{ours[name]}`"
        for name, value in theirs.items()
        if ours.get(name, value) != value
    ]
    dropped = [f"`-{name} {value}`" for name, value in theirs.items() if name not in ours]
    dropped += [f"`-{name}`, which the simulator does not know" for name in _unknown_options(base)]
    new = [] if base.is_stock else [f"`-{name}`" for name in ours if name not in theirs]
    return [
        listed(f"Laid over {_file_names(base)}", facts),
        listed(
            "The fork's own options, kept", [f"`-{s.name} {s.value}`" for s in base.fork_options.values()]
        ),
        listed("Replaced in the base", replaced),
        listed("Dropped from the base", dropped),
        listed("Not in the base, so its simulator may not know them", new),
    ]


def _unknown_options(base: Config) -> list[str]:
    """Lists the base's options that are left out because the target simulator has no such name."""
    rules = (Rule.UNKNOWN_OPTION, Rule.OTHER_DIALECT)
    names = [*(problem.option for problem in base.problems if problem.rule in rules), *base.old_options]
    return [name for name in dict.fromkeys(names) if name not in base.settings | base.fork_options]

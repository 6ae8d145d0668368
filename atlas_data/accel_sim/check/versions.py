"""Recognises a config for GPGPU-Sim 3.x or 4.0, and translates it to 4.2, which Accel-Sim 1.x uses.

A config counts as an older version's only if it is old throughout. One old line among new ones runs in no
stock version, so it stays an error.
"""

import re
from dataclasses import replace

from gematlas.atlas_data.accel_sim.check.problems import Effect, Problem, Rule, Severity, excerpt
from gematlas.atlas_data.accel_sim.check.settings import Config, Setting
from gematlas.atlas_data.accel_sim.check.values import scan_list

_PREFIXED = """
    enable_specialized_operand_collector gmem_skip_L1D l1_latency mem_unit_ports memory_partition_indexing
    perf_sim_memcpy smem_latency sub_core_model
"""
RENAMED = {name: f"gpgpu_{name}" for name in _PREFIXED.split()} | {
    "rop_latency": "gpgpu_l2_rop_latency",
    "adpative_volta_cache_config": "gpgpu_adaptive_cache_config",
    "adaptive_volta_cache_config": "gpgpu_adaptive_cache_config",
    "dual_bus_interface": "dram_dual_bus_interface",
    "Elimnate_rw_turnaround": "dram_elimnate_rw_turnaround",
    "Seperate_Write_Queue_Enable": "dram_seperate_write_queue_enable",
    "Write_Queue_Size": "dram_write_queue_size",
    "gpgpu_cache:dl1PreShared": "gpgpu_cache:dl1PrefShared",
}
"""The options of 3.x and of early 4.0, each with its name in 4.2."""
OLD_POWER_MODEL = "gpuwattch_xml_file"
"""AccelWattch replaced GPUWattch in 4.2. It reads another kind of file, so this option has no translation."""
POWER_SIMULATION = "power_simulation_enabled"

_WIDTHS = "gpgpu_pipeline_widths"
_OLD_STAGES = 7
_CACHE_OPTION = re.compile(r"gpgpu_(\w+_)?cache:[di]?l[12](Pref\w+)?")
_OLD_CACHE = re.compile(r"([0-9]+:[0-9]+:[0-9]+),(\w:\w:\w:\w)(:\w)?(,.*)")
_NEW_CACHE = re.compile("[A-Za-z]:")


def upgrade(config: Config, old_options: list[Setting]) -> None:
    """Puts each old name and format into the config as 4.2 has it, and reports what was translated."""
    caches = [setting for name, setting in config.settings.items() if _CACHE_OPTION.fullmatch(name)]
    old_caches = [setting for setting in caches if _OLD_CACHE.fullmatch(setting.value)]
    renamed = [setting for setting in old_options if setting.name in RENAMED]
    power_model = [setting for setting in old_options if setting.name == OLD_POWER_MODEL]
    config.old_options = [setting.name for setting in old_options]
    # 4.0 corrected the spelling of the cache's name before it renamed the others.
    has_new_names = any(name in config.settings for name in RENAMED.values() if "cache:" not in name)
    has_new_caches = any(_NEW_CACHE.match(setting.value) for setting in caches)

    if old_caches and not has_new_caches:
        _report_version(config, "3.x", old_caches[0], renamed + power_model)
        _upgrade_widths(config)
    elif renamed and not has_new_names:
        _report_version(config, "4.0", renamed[0], renamed + power_model)
    elif power_model and "accelwattch_xml_file" not in config.settings:
        _report_version(config, "4.0", power_model[0], power_model)
    elif adaptive := _fixed_carve_outs(config):
        _report_version(config, "4.0", adaptive, [])
    elif power_model:
        _report_old_line(config, power_model[0], Rule.UNKNOWN_OPTION, f"In 4.2, {_change(power_model[0])}.")

    if power_model and not config.fork_options and "accelwattch_xml_file" not in config.settings:
        _turn_off_power_model(config)
    for setting in renamed:
        if has_new_names and config.older_version != "3.x":
            message = f"-{setting.name} is the name in GPGPU-Sim 3.x and 4.0. Write -{RENAMED[setting.name]}."
            _report_old_line(config, setting, Rule.UNKNOWN_OPTION, message)
        config.settings.setdefault(RENAMED[setting.name], replace(setting, name=RENAMED[setting.name]))
    for setting in old_caches:
        new = _OLD_CACHE.sub(lambda part: f"N:{part[1]},{part[2]}{part[3] or ':L'}{part[4]}", setting.value)
        message = f"{excerpt(setting.value)} is the 3.x form of a cache. The 4.x form is {excerpt(new, 80)}."
        if config.older_version == "3.x":
            config.report(Severity.NOTE, Effect.CRASH, Rule.CACHE_FORMAT, setting.name, message)
        else:
            _report_old_line(config, setting, Rule.CACHE_FORMAT, message)
        config.settings[setting.name] = replace(setting, value=new, usable=config.older_version == "3.x")


def _turn_off_power_model(config: Config) -> None:
    """Without a file for AccelWattch, 4.2 aborts if power is simulated."""
    setting = config.settings.get(POWER_SIMULATION)
    if setting and setting.value != "0":
        config.settings[POWER_SIMULATION] = replace(setting, value="0")
        config.power_model_dropped = True


def _fixed_carve_outs(config: Config) -> Setting | None:
    """Finds an adaptive L1 without its sizes, which 4.0 had built in."""
    adaptive = config.settings.get("gpgpu_adaptive_cache_config")
    has_sizes = config.settings.keys() & {"gpgpu_unified_l1d_size", "gpgpu_shmem_option"}
    return adaptive if adaptive and adaptive.value == "1" and not has_sizes else None


def _upgrade_widths(config: Config) -> None:
    """Adds the stages of the fp64 and integer units, which 3.x lacks, with the widths of the fp32 stages."""
    setting = config.settings.get(_WIDTHS)
    if setting and len(widths := scan_list(setting.value, ",")) == _OLD_STAGES:
        issue, execute = widths[:3], widths[3:]
        value = ",".join(map(str, [*issue[:1] * 2, *issue, *execute[:1] * 2, *execute]))
        message = f"3.x has {_OLD_STAGES} pipeline stages. The 4.x form is `{value}`."
        config.report(Severity.NOTE, Effect.CRASH, Rule.BAD_VALUE, _WIDTHS, message)
        config.settings[_WIDTHS] = replace(setting, value=value)


def _change(setting: Setting) -> str:
    if setting.name == OLD_POWER_MODEL:
        return f"-{OLD_POWER_MODEL} has given way to AccelWattch and -accelwattch_xml_file"
    return f"-{setting.name} is -{RENAMED[setting.name]}"


def _report_version(config: Config, version: str, first: Setting, old_options: list[Setting]) -> None:
    config.older_version = version
    message = (
        f"This config is written for GPGPU-Sim {version}, and stock 1.x (GPGPU-Sim 4.2) would abort on it. "
        "It is checked as if translated."
    )
    if old_options:
        message += f" In 4.2, {'; '.join(dict.fromkeys(map(_change, old_options)))}."
    problem = Problem(first.place, Severity.WARNING, Effect.CRASH, Rule.OLDER_VERSION, first.name, message)
    config.problems.append(problem)


def _report_old_line(config: Config, setting: Setting, rule: Rule, message: str) -> None:
    """Reports a line that is older than the rest of its config. Only a fork can accept such a mixture."""
    severity = Severity.WARNING if config.fork_options else Severity.ERROR
    message += " Stock 1.x aborts on this line."
    config.problems.append(Problem(setting.place, severity, Effect.CRASH, rule, setting.name, message))

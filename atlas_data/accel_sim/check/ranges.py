"""Checks the options whose range does not depend on others, and those that end a run early."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.check.catalogue import only_for_traces
from gematlas.atlas_data.accel_sim.check.problems import Effect, Rule, Severity, excerpt
from gematlas.atlas_data.accel_sim.check.settings import Config, UnusableError
from gematlas.atlas_data.accel_sim.check.values import scan_list

_DEADLOCK_PERIOD = 50_000
"""The simulator reports a deadlock if no instruction completes in one such period of cycles."""


class Limit(NamedTuple):
    minimum: int
    maximum: int | None = None
    effect: Effect = Effect.CRASH


_STARVES = Limit(1, effect=Effect.HANG)
LIMITS = {
    "gpgpu_n_clusters": _STARVES,
    "gpgpu_n_cores_per_cluster": _STARVES,
    "gpgpu_n_cluster_ejection_buffer_size": _STARVES,
    "gpgpu_n_ldst_response_buffer_size": _STARVES,
    "gpgpu_max_insn_issue_per_warp": _STARVES,
    "gpgpu_inst_fetch_throughput": _STARVES,
    "gpgpu_reg_file_port_throughput": _STARVES,
    "gpgpu_num_sp_units": _STARVES,
    "gpgpu_num_sfu_units": _STARVES,
    "gpgpu_n_mem_per_ctrlr": _STARVES,
    "gpgpu_dram_buswidth": _STARVES,
    "gpgpu_dram_burst_length": _STARVES,
    "gpgpu_n_mem": Limit(1),
    "gpgpu_n_sub_partition_per_mchannel": Limit(1),
    "dram_data_command_freq_ratio": Limit(1),
    "gpgpu_dram_scheduler": Limit(0, 1),
    "icnt_flit_size": Limit(1),
    "network_mode": Limit(1, 2),
    "gpgpu_smem_latency": Limit(2),
    "gpgpu_shmem_num_banks": Limit(1),
    "gpgpu_shmem_warp_parts": Limit(1, 32),
    "gpgpu_num_cta_barriers": Limit(0, 16),
    "gpgpu_num_reg_banks": Limit(1),
    "gpgpu_num_sched_per_core": Limit(1),
    "gpgpu_shader_cta": Limit(1),
    "gpgpu_coalesce_arch": Limit(13),
    "gpgpu_simd_model": Limit(1, 1, Effect.MISLEADS),
    "gpgpu_max_concurrent_kernel": Limit(1, effect=Effect.MISLEADS),
}
_STOPS = {
    "gpgpu_max_cycle": "cycles",
    "gpgpu_max_insn": "instructions",
    "gpgpu_max_cta": "started blocks",
    "gpgpu_max_completed_cta": "finished blocks",
}


def within(config: Config, name: str, limit: Limit) -> None:
    """Reports an option whose value is outside its limit."""
    with suppress(UnusableError):
        value = config.number(name)
        if value < limit.minimum or (limit.maximum is not None and value > limit.maximum):
            allowed = (
                f"at least {limit.minimum}"
                if limit.maximum is None
                else f"{limit.minimum} to {limit.maximum}"
            )
            allowed = str(limit.minimum) if limit.minimum == limit.maximum else allowed
            result = {
                Effect.CRASH: "crashes",
                Effect.HANG: "hangs",
                Effect.MISLEADS: "ends with no work done",
            }
            message = f"-{name} must be {allowed}. With {value} the simulator {result[limit.effect]}."
            if value > limit.minimum:
                # An upper limit is the end of a list of choices, which a fork can extend.
                config.exceeds_stock_limit(Rule.RANGE, name, message, limit.effect)
                config.unusable.add(name)
            else:
                config.refuse(Rule.RANGE, name, message, limit.effect)


def limits(config: Config) -> None:
    for name, limit in LIMITS.items():
        within(config, name, limit)


def clocks(config: Config) -> None:
    name = "gpgpu_clock_domains"
    number = r"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    found = re.match(":".join([number] * 4), config.text(name))
    if not found or min(map(float, found.groups())) <= 0:
        message = (
            f"-{name} needs four clocks above 0, in MHz, as SM:crossbar:L2:DRAM. With "
            f"{excerpt(config.text(name))} one of them never ticks."
        )
        raise config.refuse(Rule.BAD_VALUE, name, message, Effect.HANG)


def sampling(config: Config) -> None:
    name = "gpgpu_runtime_stat"
    if scan_list(config.text(name), ":")[:1] == [0]:
        config.error(Rule.RANGE, name, "The simulator divides by this period, so it cannot be 0.")


def early_stops(config: Config) -> None:
    for name, unit in _STOPS.items():
        if (count := config.number(name)) > 0:
            message = (
                f"The run stops after {count:,} {unit}, and prints its statistics as if it had finished."
            )
            config.warn(Rule.STOPS_EARLY, name, message)


def launch_latency(config: Config) -> None:
    name, each = "gpgpu_kernel_launch_latency", "gpgpu_TB_launch_latency"
    if not config.number("gpgpu_deadlock_detect"):
        return
    idle = config.number(name) + config.number(each)
    if idle >= _DEADLOCK_PERIOD:
        message = (
            f"A launch waits {idle:,} cycles or more, and {_DEADLOCK_PERIOD:,} without an "
            "instruction count as a deadlock. Shorten it, or set -gpgpu_deadlock_detect 0."
        )
        config.error(Rule.LAUNCH_LATENCY, max(name, each, key=config.number), message, Effect.HANG)


def modes(config: Config) -> None:
    """Checks for options that only one of PTX mode and trace mode survives.

    PTX mode reads only gpgpusim.config.
    """
    for name, setting in config.settings.items():
        if only_for_traces(name) and Path(setting.place.file).name == "gpgpusim.config":
            message = (
                f"PTX mode aborts on -{name} and its like. Traces accept them, also from a trace.config."
            )
            config.report(Severity.WARNING, Effect.CRASH, Rule.TRACE_OPTION, name, message)
            break
    for name in ("gpgpu_ptx_instruction_classification", "gpgpu_cflog_interval"):
        if config.number(name):
            config.warn(Rule.PTX_ONLY, name, f"-{name} is for PTX mode. Traces crash with it.", Effect.CRASH)


def watched_sm(config: Config) -> None:
    name = "gpgpu_warp_issue_shader"
    if not 0 <= config.number(name) < config.sms:
        message = (
            f"-{name} must name one of the {config.sms} SMs, or printing the statistics reads past them."
        )
        config.error(Rule.RANGE, name, message)


def power_model(config: Config) -> None:
    name = "accelwattch_xml_file"
    if config.number("power_simulation_enabled") and config.lacks_file(config.text(name)):
        message = f"The power model needs {excerpt(config.text(name))}, which is not beside the config."
        config.warn(Rule.MISSING_FILE, "power_simulation_enabled", message, Effect.CRASH)


CHECKS = (limits, clocks, sampling, early_stops, launch_latency, modes, watched_sm, power_model)

"""Checks an SM's threads, schedulers and execution units."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.check.catalogue import COLLECTORS, SPECIAL_UNITS, Dialect
from gematlas.atlas_data.accel_sim.check.problems import Effect, Rule, excerpt
from gematlas.atlas_data.accel_sim.check.settings import Config
from gematlas.atlas_data.accel_sim.check.values import scan_list

THREADS = "gpgpu_shader_core_pipeline"
_WIDTHS, _SCHEDULERS, _SUB_CORES = "gpgpu_pipeline_widths", "gpgpu_num_sched_per_core", "gpgpu_sub_core_model"
_SPECIAL = "gpgpu_enable_specialized_operand_collector"
_WARP, _MAX_THREADS, _MAX_WARPS, _MAX_BLOCKS = 32, 2048, 64, 32
_LARGEST_BLOCK, _USUAL_REGISTERS = 1024, 32
_SLOTS = {"sp": (0, 5), "dp": (1, 6), "int": (2, 7), "sfu": (3, 8), "mem": (4, 9), "tensor_core": (11, 12)}
"""For each kind of unit, the positions in the list of widths before and after the operand collectors."""
_WRITE_BACK = 10
_SCHEDULER_NAMES = ("lrr", "two_level_active", "gto", "rrr", "old", "warp_limiting")
_TRACED_UNITS = {70: 3, 75: 4, 80: 4, 90: 5}
"""How many special units the traces of an architecture use."""


class Unit(NamedTuple):
    title: str
    copies: int
    count_option: str
    issue_width: int
    execute_width: int
    width_option: str
    depth: int = 0


def threads(config: Config) -> None:
    count, warp = config.numbers(THREADS, ":", 2, "THREADS:WARP_SIZE")[:2]
    if not 0 < warp <= _WARP or not count or count % warp:
        message = f"The warp size must be at most {_WARP}, and the threads a multiple of it."
        raise config.refuse(Rule.THREADS, THREADS, message)
    if count > _MAX_THREADS or count // warp > _MAX_WARPS:
        message = f"The simulator holds at most {_MAX_THREADS} threads in {_MAX_WARPS} warps on an SM."
        raise config.refuse(Rule.THREADS, THREADS, message)
    if (blocks := config.number("gpgpu_shader_cta")) > _MAX_BLOCKS:
        message = (
            f"The simulator holds {_MAX_BLOCKS} blocks on an SM, not {blocks}. Many small blocks abort it."
        )
        config.warn(Rule.THREADS, "gpgpu_shader_cta", message, Effect.CRASH)
    if (registers := config.number("gpgpu_shader_registers")) < _LARGEST_BLOCK * _USUAL_REGISTERS:
        report = config.error if registers < _WARP * _USUAL_REGISTERS else config.warn
        message = f"An SM has only {registers} registers, and a block that needs more aborts the run."
        report(Rule.THREADS, "gpgpu_shader_registers", message, Effect.CRASH)
    if (shared := config.number("gpgpu_shmem_size")) < _LARGEST_BLOCK:
        message = (
            f"An SM has {shared} bytes of shared memory, not KiB. A block that needs more aborts the run."
        )
        config.warn(Rule.THREADS, "gpgpu_shmem_size", message, Effect.CRASH)


def scheduler(config: Config) -> None:
    name = "gpgpu_scheduler"
    text = config.text(name)
    chosen = next((known for known in _SCHEDULER_NAMES if known in text), None)
    numbers = scan_list(text.removeprefix(f"{chosen}:"), ":")
    if chosen is None:
        message = f"There is no scheduler {excerpt(text)}. They are {', '.join(_SCHEDULER_NAMES)}."
        config.error(Rule.SCHEDULER, name, message)
    elif chosen == "two_level_active" and (len(numbers) < 3 or numbers[1:3] != [0, 1]):
        config.error(Rule.SCHEDULER, name, "The simulator has only `two_level_active:WARPS:0:1`.")
    elif chosen == "warp_limiting" and (len(numbers) < 2 or numbers[0] != 2):
        config.error(Rule.SCHEDULER, name, "The simulator has only `warp_limiting:2:WARPS`.")
    elif chosen == "warp_limiting" and numbers[1] > (warps := _warps(config)):
        config.error(Rule.SCHEDULER, name, f"The limit of {numbers[1]} is above the {warps} warps of an SM.")
    elif chosen == "two_level_active" and not numbers[0]:
        config.error(Rule.SCHEDULER, name, "With 0 active warps nothing is ever issued.", Effect.HANG)
    elif chosen == "lrr" and text != chosen:
        config.warn(
            Rule.SCHEDULER, name, f"The simulator looks for names inside {excerpt(text)}, and takes lrr."
        )


def _warps(config: Config) -> int:
    count, warp = scan_list(config.text(THREADS), ":")[:2]
    return count // warp


def special_units(config: Config) -> list[Unit]:
    """Returns the special units that the simulator builds. It stops at the first that is switched off."""
    units = []
    for number in SPECIAL_UNITS:
        name = f"specialized_unit_{number}"
        if scan_list(config.text(name), ",")[:1] == [0]:
            break
        _, count, depth, issue, execute = config.numbers(name, ",", 5, "ON,UNITS,LATENCY,WIDTH,WIDTH,NAME")[
            :5
        ]
        units.append(Unit(f"special unit {number}", count, name, issue, execute, name, depth))
    return units


def _units(config: Config) -> Iterator[Unit]:
    tensor = bool(config.number("gpgpu_tensor_core_avail"))
    count = 13 if tensor else 11
    widths = config.numbers(
        _WIDTHS, ",", count, f"{count} widths with {config.cite('gpgpu_tensor_core_avail')}"
    )
    if not widths[_WRITE_BACK]:
        config.error(
            Rule.PIPELINE, _WIDTHS, "The write-back stage, the 11th width, cannot be 0.", Effect.HANG
        )
    for kind, (issue, execute) in _SLOTS.items():
        name = f"gpgpu_num_{kind}_units"
        if kind == "mem":
            yield Unit(
                "the load unit",
                config.number(_SCHEDULERS),
                _SCHEDULERS,
                widths[issue],
                widths[execute],
                _WIDTHS,
            )
        elif kind != "tensor_core" or tensor:
            if config.number(name) or kind == "tensor_core":
                yield Unit(
                    f"the {kind} units", config.number(name), name, widths[issue], widths[execute], _WIDTHS
                )
        elif config.number(name) and config.number(_SUB_CORES):
            config.error(
                Rule.PIPELINE,
                name,
                f"Tensor cores have no stage with {config.cite('gpgpu_tensor_core_avail')}.",
            )
    yield from special_units(config)


def units(config: Config) -> None:
    schedulers, sub_cores = config.number(_SCHEDULERS), config.number(_SUB_CORES)
    each = f"With {config.cite(_SUB_CORES)} and {config.cite(_SCHEDULERS)}"
    for unit in _units(config):
        if not unit.copies and unit.width_option != _WIDTHS:
            message = f"There is none of {unit.title}, so an instruction for it is never issued."
            config.warn(Rule.SPECIAL_UNITS, unit.count_option, message, Effect.HANG)
        elif sub_cores and (
            unit.issue_width != schedulers or (unit.copies and unit.execute_width < schedulers)
        ):
            message = f"{each}, the stages of {unit.title} must be {schedulers} wide"
            raise config.refuse(
                Rule.PIPELINE,
                unit.width_option,
                f"{message}, not {unit.issue_width} and {unit.execute_width}.",
            )
        elif sub_cores and unit.copies > unit.execute_width:
            config.error(
                Rule.PIPELINE,
                unit.count_option,
                f"{each}, there can be only one unit a scheduler, not {unit.copies}.",
            )
        elif sub_cores and 0 < unit.copies < schedulers:
            # Traces send their matrix instructions to a special unit, and special collectors mix schedulers.
            report = config.warn if "tensor" in unit.count_option or config.number(_SPECIAL) else config.error
            message = f"{each}, each scheduler needs its own unit. With {unit.copies}, some warps starve."
            report(Rule.PIPELINE, unit.count_option, message, Effect.HANG)
        elif unit.copies and not (unit.issue_width and unit.execute_width):
            config.error(Rule.PIPELINE, unit.width_option, f"A stage of {unit.title} is 0 wide.", Effect.HANG)


def traced_units(config: Config) -> None:
    built = len(special_units(config))
    later = [f"specialized_unit_{number}" for number in SPECIAL_UNITS[built + 1 :]]
    if ignored := next((name for name in later if re.match(r"\s*0*[1-9]", config.text(name))), None):
        message = f"-specialized_unit_{built + 1} is off, so this one is too. A trace that uses it aborts."
        config.warn(Rule.SPECIAL_UNITS, ignored, message, Effect.CRASH)
        return
    newest = 90 if config.dialect is Dialect.TWO else 80
    target = min(config.number("gpgpu_occupancy_sm_number"), newest)
    needed = max((count for first, count in _TRACED_UNITS.items() if target >= first), default=0)
    # Without any, the config is for PTX mode, or its trace.config was not given.
    if 0 < built < needed or (
        not built and needed and any(name.startswith("trace_op") for name in config.settings)
    ):
        message = f"Traces of sm_{target} use {needed} special units, and abort with only {built}."
        config.warn(Rule.SPECIAL_UNITS, f"specialized_unit_{built + 1}", message, Effect.CRASH)


def collectors(config: Config) -> None:
    def option(part: str, kind: str) -> str:
        return f"gpgpu_operand_collector_num_{part}_{kind}"

    schedulers, sub_cores = config.number(_SCHEDULERS), config.number(_SUB_CORES)
    if sub_cores and config.number("gpgpu_num_reg_banks") % schedulers:
        config.error(
            Rule.COLLECTORS,
            "gpgpu_num_reg_banks",
            f"The banks must be a multiple of {config.cite(_SCHEDULERS)}.",
        )
    if config.dialect is Dialect.TWO and config.number("gpgpu_opndcoll_model"):
        return
    special = config.number(_SPECIAL)
    counts = {kind: config.number(option("units", kind)) for kind in COLLECTORS if special or kind == "gen"}
    if not sum(counts.values()):
        raise config.refuse(Rule.COLLECTORS, option("units", "gen"), "An SM needs an operand collector.")
    for kind, count in counts.items():
        if count < 0 or (sub_cores and count % schedulers):
            message = f"With sub-cores, the collectors must be a multiple of {config.cite(_SCHEDULERS)}."
            raise config.refuse(Rule.COLLECTORS, option("units", kind), message)
        ports = option("out_ports", kind)
        if sub_cores and not count and config.number(ports):
            raise config.refuse(
                Rule.COLLECTORS, ports, f"There are ports, but {config.cite(option('units', kind))}."
            )
        if count and not config.number(ports):
            report = config.warn if special else config.error
            report(
                Rule.COLLECTORS,
                ports,
                "These collectors have no port to pass an instruction on.",
                Effect.HANG,
            )
    if config.number(option("in_ports", "gen")) and counts["gen"]:
        return
    used = [kind for kind in ("sp", "sfu", "dp", "int") if config.number(f"gpgpu_num_{kind}_units")]
    for kind in (*used, "mem"):
        if not (special and config.number(option("in_ports", kind)) and counts[kind] + counts["gen"]):
            message = f"No operand collector has a port for {kind} instructions, so they wait for ever."
            raise config.refuse(Rule.COLLECTORS, option("in_ports", "gen"), message, Effect.HANG)


CHECKS = (threads, scheduler, units, traced_units, collectors)

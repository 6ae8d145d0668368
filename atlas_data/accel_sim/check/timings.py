"""Checks instruction latencies. An instruction enters its unit's pipeline at stage `latency - interval`."""

from collections.abc import Callable
from functools import partial

from gematlas.atlas_data.accel_sim.check.catalogue import SPECIAL_UNITS
from gematlas.atlas_data.accel_sim.check.pipelines import special_units
from gematlas.atlas_data.accel_sim.check.problems import Effect, Rule
from gematlas.atlas_data.accel_sim.check.settings import Config

_MAX_LATENCY = 511
_TRACED = "trace_opcode_latency_initiation_"
_OPERATIONS = ("add", "max", "multiply", "multiply-add", "divide", "shuffle")
_LISTS = ("int", "fp", "dp")


def _ptx_name(part: str, kind: str) -> str:
    # The simulator's parser spells one of the names this way.
    return (
        "ptx_opcode_latency_tesnor" if (part, kind) == ("latency", "tensor") else f"ptx_opcode_{part}_{kind}"
    )


def ptx_timing(config: Config, part: str, kind: str) -> list[int]:
    if kind in _LISTS:
        return config.numbers(
            _ptx_name(part, kind), ",", 5, f"a number each for {', '.join(_OPERATIONS[:5])}"
        )
    return config.numbers(_ptx_name(part, kind), ",", 1, "a number")[:1]


def _fault(latency: int, interval: int) -> str:
    if latency < interval:
        return f"a latency of {latency}, below the initiation interval of {interval}"
    return (
        f"a latency of {latency}, and the simulator's longest is {_MAX_LATENCY}"
        if latency > _MAX_LATENCY
        else ""
    )


def _ptx_timings(config: Config, kind: str) -> None:
    timings = zip(
        _OPERATIONS, ptx_timing(config, "latency", kind), ptx_timing(config, "initiation", kind), strict=False
    )
    for operation, latency, interval in timings:
        if fault := _fault(latency, interval):
            message = (
                f"PTX mode crashes on {kind}{f' {operation}' if kind in _LISTS else ''}: it has {fault}."
            )
            name = _ptx_name("latency", kind)
            config.error(
                Rule.OPCODE_TIMING,
                name if name in config.settings else _ptx_name("initiation", kind),
                message,
            )
            return


def _traced(config: Config, kind: str) -> tuple[int, int]:
    latency, interval = config.numbers(_TRACED + kind, ",", 2, "LATENCY,INTERVAL")[:2]
    if fault := _fault(latency, interval):
        raise config.refuse(Rule.OPCODE_TIMING, _TRACED + kind, f"Traces crash on {fault}.")
    return latency, interval


def _pipeline(config: Config, kind: str) -> tuple[int, str] | None:
    """Returns the depth of the pipeline that runs this kind of traced instruction, and the option that sets
    it.
    """
    if kind.startswith("spec_op_"):
        units = special_units(config)[int(kind.removeprefix("spec_op_")) - 1 :]
        return (units[0].depth, units[0].count_option) if units else None
    if kind == "sp" or (kind == "int" and not config.number("gpgpu_num_int_units")):
        return ptx_timing(config, "latency", "fp")[1], _ptx_name("latency", "fp")
    if kind == "int":
        latencies = ptx_timing(config, "latency", "int")
        return max(latencies[1:2] + latencies[5:6]), _ptx_name("latency", "int")
    if kind == "dp" and config.number("gpgpu_num_dp_units"):
        return ptx_timing(config, "latency", "dp")[1], _ptx_name("latency", "dp")
    if kind == "tensor":
        return None
    return max(ptx_timing(config, "latency", "dp")[4], *ptx_timing(config, "latency", "sfu")), _ptx_name(
        "latency", "sfu"
    )


def _check_pipeline_depth(config: Config, kind: str) -> None:
    (latency, interval), pipeline = _traced(config, kind), _pipeline(config, kind)
    if pipeline is None or latency - interval < pipeline[0]:
        return
    stages, sized_by = pipeline
    message = (
        f"Traces crash or hang: {config.cite(_TRACED + kind)} needs {latency - interval + 1} stages, and "
        f"{config.cite(sized_by)} gives its pipeline {stages}."
    )
    if _TRACED + kind in config.settings:
        config.error(Rule.OPCODE_TIMING, _TRACED + kind, message)
    elif kind.startswith("spec_op_"):
        config.error(Rule.OPCODE_TIMING, sized_by, message)
    else:
        config.warn(Rule.OPCODE_TIMING, sized_by, message, Effect.CRASH)


def _check_traced(config: Config, kind: str) -> None:
    _traced(config, kind)


_TRACED_KINDS = ("int", "sp", "dp", "sfu", "tensor", *(f"spec_op_{number}" for number in SPECIAL_UNITS))
TRACE_CHECKS: tuple[Callable[[Config], None], ...] = tuple(
    partial(_check_traced, kind=kind) for kind in _TRACED_KINDS
)
"""The checks that need only a trace.config."""
CHECKS: tuple[Callable[[Config], None], ...] = (
    *(partial(_ptx_timings, kind=kind) for kind in (*_LISTS, "sfu", "tensor")),
    *(partial(_check_pipeline_depth, kind=kind) for kind in _TRACED_KINDS),
)

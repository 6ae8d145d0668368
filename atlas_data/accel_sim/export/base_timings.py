"""Derives the timings for traces that a base config lacks if it was written for PTX mode."""

from gematlas.atlas_data.accel_sim.check.catalogue import Dialect
from gematlas.atlas_data.accel_sim.check.settings import Config
from gematlas.atlas_data.accel_sim.check.timings import ptx_timing
from gematlas.atlas_data.accel_sim.export.options import Section

_TRACED = "trace_opcode_latency_initiation_"
_PTX_KINDS = {"int": "int", "sp": "fp", "dp": "dp", "sfu": "sfu", "tensor": "tensor"}


def trace_timings(base: Config) -> Section:
    """Derives them from the base's own pipelines. The section is empty if the base has its own."""
    section = Section("For traces, which the base lacks")
    if any(name.startswith(_TRACED) for name in base.settings):
        return section
    timings = {}
    for kind, ptx_kind in _PTX_KINDS.items():
        # The second latency of a list sizes the unit's pipeline. Without integer units, fp32's takes them.
        latency = min(ptx_timing(base, "latency", ptx_kind)[:2])
        if kind == "int" and not base.number("gpgpu_num_int_units"):
            latency = min(latency, ptx_timing(base, "latency", "fp")[1])
        timings[kind] = latency, min(ptx_timing(base, "initiation", ptx_kind)[0], latency)
        section.assume(_TRACED + kind, "{},{}".format(*timings[kind]), "as the base times PTX")
    # Only the general operand collectors serve special units.
    if "specialized_unit_1" in base.settings or not base.number("gpgpu_operand_collector_num_in_ports_gen"):
        return section
    special = {"BRA": (4, 4), "TEX": (128, 4), "TENSOR": timings["tensor"], "UDP": (4, 1)}
    special |= {"GMMA": (128, 32)} if base.dialect is Dialect.TWO else {}
    each = base.number("gpgpu_num_sched_per_core")
    for number, (name, (latency, interval)) in enumerate(special.items(), start=1):
        layout = f"1,{each},{latency},{each},{each},{name}"
        section.assume(f"specialized_unit_{number}", layout, "one for each scheduler")
        section.assume(f"{_TRACED}spec_op_{number}", f"{latency},{interval}", "latency, interval")
    return section

"""Fills the report's template. Every value is escaped, and the page allows no script and no request."""

import base64
from importlib import resources
from typing import NamedTuple

from gematlas.app.report.pictures import SIZE, Pictures
from gematlas.app.support.formatting import format_quantity, format_trust, format_value
from gematlas.app.support.plain_words import plain_message, probe_title
from gematlas.atlas_data import Atlas, AtlasError
from gematlas.atlas_data.cache.equations.printing import NOTATION
from gematlas.atlas_data.formats.as_csv import findings_table
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.conditions import cautions_of, hypothetical_notice
from gematlas.atlas_data.model.hash_equations import equations_of
from gematlas.atlas_data.study.origin import origin
from gematlas.atlas_data.study.stored import modes_of
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.version import installed_version

_AT_A_GLANCE: dict[str, dict[str, str]] = {
    "Chip": {
        schema.SMS: "SMs",
        schema.GPCS: "GPCs",
        schema.CARD_SM_CLOCK: "SM clock",
        schema.CARD_MEMORY_BYTES: "Memory",
        schema.DRAM_READ_BANDWIDTH: "DRAM reads",
        schema.L2_READ_BANDWIDTH: "L2 reads",
    },
    "L2": {
        schema.CARD_L2_BYTES: "Size",
        schema.L2_PARTITIONS: "Partitions",
        schema.L2_SLICES: "Slices",
        schema.L2_SETS: "Sets in a slice",
        schema.L2_WAYS: "Ways",
        schema.L2_POLICY: "Policy",
    },
    "L1": {
        schema.L1_UNIFIED_BYTES: "Unified size",
        schema.L1_SLICES: "Slices",
        schema.L1_SETS: "Sets in a slice",
        schema.L1_WAYS: "Ways",
        schema.L1_LINE_BYTES: "Line",
        schema.L1_POLICY: "Policy",
    },
    "Latency": {
        schema.SHARED_LATENCY: "Shared memory",
        schema.L1_LATENCY: "L1",
        schema.L2_LATENCY_NEAR: "L2, near",
        schema.L2_LATENCY_FAR: "L2, far",
        schema.DRAM_LATENCY_NEAR: "DRAM, near",
        schema.DRAM_LATENCY_FAR: "DRAM, far",
    },
    "Simulator's error on traced operators": {
        schema.TRACED_MAPE("held_out"): "Held out",
        schema.TRACED_MAPE_INTERVAL("held_out"): "Its 95% interval",
        schema.TRACED_STEP_MAPE("baseline", "held_out"): "Held out, baseline",
        schema.TRACED_STEP_MAPE("bandwidth", "held_out"): "Held out, bytes over bandwidth",
        schema.TRACED_MAPE("all"): "All operators",
        schema.TRACED_TRAFFIC_ERRORS["dram_read"]("all"): "All operators, DRAM reads",
    },
    "Simulator's error in PTX mode": {
        schema.SIMULATION_MAPE("held_out"): "Held out",
        schema.SIMULATION_STEP_MAPE("baseline"): "Held out, baseline",
        schema.SIMULATION_STEP_MAPE("bandwidth"): "Held out, bytes over bandwidth",
        schema.SIMULATION_MAPE("all"): "All workloads",
        schema.SIMULATION_MAPE("llm"): "LLM operators",
        schema.SIMULATION_MAPE("traces"): "Traces",
    },
}
_CONDITIONS = {
    "started": "Started",
    "seconds": "Seconds",
    "driver": "Driver",
    "sm_clock_mhz": "SM clock (MHz)",
}


class _Row(NamedTuple):
    key: str
    title: str
    value: str
    status: str
    trust: str
    method: str


class _Hash(NamedTuple):
    scope: str
    lines: list[str]


def report(atlas: Atlas, pictures: Pictures) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["line"] = one_line
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    source = (resources.files("gematlas.resources") / "report" / "report.html.jinja").read_text("utf-8")
    page = environment.from_string(source).render(
        card=atlas.card,
        hypothetical=plain_message(hypothetical_notice(atlas)),
        notation=NOTATION,
        version=installed_version(),
        glance=_glance(atlas),
        study=" ".join(origin(atlas, mode) for mode in modes_of(atlas)),
        pictures=pictures,
        size=SIZE,
        equations=_equations(atlas),
        groups=_groups(atlas),
        csv=findings_table(atlas, atlas.findings).csv().encode(),
        conditions=_CONDITIONS,
        cautions=cautions_of(atlas),
        records=[
            (probe_title(name), record, atlas.is_current(name)) for name, record in atlas.records.items()
        ],
    )
    return page + "\n"


def _glance(atlas: Atlas) -> dict[str, dict[str, str]]:
    def shown(key: str) -> str:
        return format_value(atlas.findings[key]) if atlas.knows(key) else "inconclusive"

    boxes = {
        title: {label: shown(key) for key, label in labels.items() if key in atlas.findings}
        for title, labels in _AT_A_GLANCE.items()
    }
    return {title: box for title, box in boxes.items() if box}


def _equations(atlas: Atlas) -> dict[str, _Hash]:
    """Returns the same equations that the hash inspector shows, or the reason why they cannot be read."""
    try:
        hashes = equations_of(atlas).values()
    except AtlasError as error:
        return {"Damaged": _Hash(str(error), [])}
    return {equations.title: _Hash(equations.scope, equations.text()) for equations in hashes}


def _groups(atlas: Atlas) -> dict[str, list[_Row]]:
    """Returns the findings under the headings of the schema."""
    groups: dict[str, list[_Row]] = {group.value: [] for group in schema.Group}
    for key, finding in atlas.findings.items():
        raw = "" if finding.raw is None else f"{format_quantity(finding.raw, finding.unit)} as timed"
        trust = ", ".join(part for part in (format_trust(finding), raw) if part)
        method = plain_message(finding.reason or finding.method)
        row = _Row(key, schema.label_of(key), format_value(finding), finding.status.value, trust, method)
        groups[schema.group_of(key).value].append(row)
    return {title: rows for title, rows in groups.items() if rows}

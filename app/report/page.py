"""Fills the report's template. Every value is escaped, and the page allows no script and no request."""

import base64
from collections.abc import Callable
from importlib import resources
from typing import NamedTuple

from gematlas.app.report.pictures import SIZE, Pictures
from gematlas.app.support.formatting import format_quantity, format_trust, format_value
from gematlas.atlas_data import Atlas, AtlasError
from gematlas.atlas_data.formats.as_csv import findings_table
from gematlas.atlas_data.model.conditions import cautions_of
from gematlas.atlas_data.study.origin import origin
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.version import installed_version

_AT_A_GLANCE = {
    "Chip": {
        "topology.sms": "SMs",
        "topology.gpcs": "GPCs",
        "card.sm_clock": "SM clock",
        "card.memory_bytes": "Memory",
        "dram.bandwidth.read": "DRAM reads",
        "l2.bandwidth.read": "L2 reads",
    },
    "L2": {
        "card.l2_bytes": "Size",
        "l2.partitions": "Partitions",
        "l2.slices": "Slices",
        "l2.sets": "Sets in a slice",
        "l2.ways": "Ways",
        "l2.policy": "Policy",
    },
    "L1": {
        "l1.unified_bytes": "Size, with shared",
        "l1.slices": "Slices",
        "l1.sets": "Sets in a slice",
        "l1.ways": "Ways",
        "l1.line_bytes": "Line",
        "l1.policy": "Policy",
    },
    "Latency": {
        "shared.latency": "Shared memory",
        "l1.latency": "L1",
        "l2.latency.near": "L2, near",
        "l2.latency.far": "L2, far",
        "dram.latency.near": "DRAM, near",
        "dram.latency.far": "DRAM, far",
    },
    "Error in the simulator": {
        "simulation.mape.held_out": "Held out",
        "simulation.baseline.mape.held_out": "Held out, baseline",
        "simulation.bandwidth.mape.held_out": "Held out, bytes / rate",
        "simulation.mape.all": "All workloads",
        "simulation.mape.llm": "LLM operators",
        "simulation.mape.traces": "Traces",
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
    value: str
    status: str
    trust: str
    method: str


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
        version=installed_version(),
        glance=_glance(atlas),
        study=origin(atlas),
        pictures=pictures,
        size=SIZE,
        equations=_equations(atlas),
        groups=_groups(atlas),
        csv=findings_table(atlas, atlas.findings).csv().encode(),
        conditions=_CONDITIONS,
        cautions=cautions_of(atlas),
        records=[(record, atlas.is_current(name)) for name, record in atlas.records.items()],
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


def _equations(atlas: Atlas) -> dict[str, list[str]]:
    sources: dict[str, Callable[[], list[str]]] = {
        "L2 slice of an offset in a page": lambda: atlas.l2.hash.equations() if atlas.l2.hash else [],
        "L2 set of a physical address": lambda: index.equations() if (index := atlas.l2.sets.index) else [],
        "L1 slice and set of a virtual address": lambda: (
            atlas.l1.equations() if atlas.knows("l1.index_bits") else []
        ),
    }
    found = {}
    for title, source in sources.items():
        try:
            found[title] = source()
        except AtlasError as error:
            found[title] = [str(error)]
    return {title: lines for title, lines in found.items() if lines}


def _groups(atlas: Atlas) -> dict[str, list[_Row]]:
    """The findings of each probe, and last those of the driver."""
    probes = {key: name for name, record in atlas.records.items() for key in record.findings}
    groups: dict[str, list[_Row]] = {}
    for key, finding in sorted(atlas.findings.items(), key=lambda item: item[0] not in probes):
        raw = "" if finding.raw is None else f"{format_quantity(finding.raw, finding.unit)} as timed"
        trust = ", ".join(part for part in (format_trust(finding), raw) if part)
        row = _Row(key, format_value(finding), finding.status.value, trust, finding.reason or finding.method)
        groups.setdefault(probes.get(key, "driver"), []).append(row)
    return groups

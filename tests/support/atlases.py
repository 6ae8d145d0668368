"""Atlases written out by hand, for tests of what reads them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.finding import Finding, measured
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import GIB, KIB, MIB

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1.h5"
CARD = Card(
    name="Test card",
    identity="0123456789abcdef",
    simulated=False,
    compute_capability=(9, 0),
    sms=132,
    l2_bytes=50 * MIB,
    memory_bytes=80 * GIB,
    memory_bus_bits=5120,
    sm_clock_mhz=1980,
    memory_clock_mhz=2619,
    shared_bytes_per_sm=228 * KIB,
    shared_bytes_per_block=227 * KIB,
    registers_per_sm=65536,
    threads_per_sm=2048,
    blocks_per_sm=32,
    persisting_l2_bytes=30 * MIB,
)


def atlas_of(values=None, **card):
    """An atlas with these findings. A plain value counts as measured."""
    findings = {
        key: value if isinstance(value, Finding) else measured(value, _unit(key), "Timed.", "samples")
        for key, value in (values or {}).items()
    }
    samples = Array(np.arange(6, dtype=np.uint16).reshape(2, 3), ("sm", "repeat"), "cycles", "Some timings")
    curve = Array(np.array([1.5, np.nan]), ("footprint",), "cycles", "A curve with a gap")
    return Atlas(replace(CARD, **card)).with_record(
        Record("example", findings, {"samples": samples}, {"curve": curve}, {"repeats": 3}, {"seed": 7})
    )


def _unit(key):
    endings = {"latency": "cycles", "mask": "mask", "bytes": "B"}
    return next((unit for word, unit in endings.items() if word in key), "")

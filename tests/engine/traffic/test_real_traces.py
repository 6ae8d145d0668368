"""The model against Nsight Compute's counters of the bundled traces.

The traces and the counters are from another H200 than the bundled atlas.
"""

import json
from pathlib import Path

import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.traces import open_trace
from gematlas.engine.traffic.model import count_traffic
from gematlas.engine.traffic.options import Control, Options, Order
from gematlas.engine.traffic.patterns import parse_pattern
from gematlas.engine.traffic.results import NSIGHT_COUNTERS

COUNTERS = json.loads((Path(__file__).parents[2] / "fixtures" / "trace_counters.json").read_text())
DRAM_TOLERANCE = {"embedding": 0.05, "strided-sum": 0.01, "triton-gemm": 0.15}
"""The GEMM's B only just fits in L2. Its predicted reads move by 10% with the GPC that the launch starts on,
which a card changes from launch to launch, and they are 3 to 13% too low."""


@pytest.fixture(scope="module")
def h200():
    return load("h200")


def predicted(atlas, name, **options):
    with open_trace(name) as trace:
        return count_traffic(atlas, trace.kernels[0], Options(**options))


def measured(name, field):
    value = COUNTERS[name][NSIGHT_COUNTERS[field]]
    return value / 100 if field.endswith("_rate") else 32 * value


@pytest.mark.parametrize("name", COUNTERS)
def test_the_counters_are_predicted(h200, name):
    counts = predicted(h200, name)
    tolerances = {"dram_read_bytes": DRAM_TOLERANCE[name], "l1_fill_bytes": 0.02, "l2_write_bytes": 0.02}
    for field, tolerance in tolerances.items():
        assert getattr(counts, field) == pytest.approx(measured(name, field), rel=tolerance)
    for field in ("l1_hit_rate", "l2_hit_rate"):
        assert getattr(counts, field) == pytest.approx(measured(name, field), abs=0.05)


def test_one_plain_cache_misses_what_the_copies_cost(h200):
    counts = predicted(h200, "triton-gemm", control=Control.PLAIN_CACHE)
    assert counts.dram_read_bytes < 0.6 * measured("triton-gemm", "dram_read_bytes")


def test_the_pattern_stands_for_the_real_gemm(h200):
    counts = count_traffic(h200, parse_pattern("gemm:m=1024:n=8192:k=2048").kernel(h200.card))
    traced = predicted(h200, "triton-gemm")
    assert (counts.load_bytes, counts.store_bytes) == (traced.load_bytes, traced.store_bytes)
    assert counts.dram_read_bytes == pytest.approx(traced.dram_read_bytes, rel=0.05)


def test_the_traced_order_replays_the_same_requests(h200):
    modelled, traced = (predicted(h200, "embedding", order=order) for order in Order)
    assert (traced.requests, traced.load_bytes) == (modelled.requests, modelled.load_bytes)
    assert traced.dram_read_bytes == pytest.approx(measured("embedding", "dram_read_bytes"), rel=0.08)

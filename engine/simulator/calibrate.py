"""Fits the exports' calibration against a real simulator.

    python -m gematlas.engine.simulator.calibrate ACCEL_SIM atlas_data/accel_sim/export/calibration.json

It exports small, made-up cards without any calibration, and runs the microbenchmarks on them. Whatever these
take beyond the cards' own figures is the simulator's overhead, which is fitted to the cards' clocks. No real
card takes part, so every real one tests the fit.
"""

import argparse
import json
import sys
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
from scipy.optimize import nnls

from gematlas.atlas_data.accel_sim.export import latencies
from gematlas.atlas_data.accel_sim.export.calibration import PATHS, Calibration
from gematlas.atlas_data.accel_sim.export.clocks import clocks
from gematlas.atlas_data.accel_sim.export.config import accel_sim_1_files
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.formats import write_files
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.moved import current_place
from gematlas.atlas_data.util.units import GIB, KIB, LINE
from gematlas.engine.simulator.installation import Installation
from gematlas.engine.simulator.microbenchmarks import Microbenchmarks
from gematlas.engine.simulator.plugin import compile_plugin
from gematlas.engine.simulator.running import Simulation

_CARDS, _STREAMED_CARDS = 10, 3
_STREAM_BYTES_PER_SM = 144 * KIB
_STREAMS = {"l2": schema.L2_READ_BANDWIDTH, "dram": schema.DRAM_READ_BANDWIDTH}
_UNCALIBRATED = Calibration()


def made_up_card(seed: int) -> Atlas:
    rng = np.random.default_rng(seed)
    sms, slices, mhz = (int(rng.integers(*ends)) for ends in ((4, 9), (3, 11), (1000, 2600)))
    l2_rate = sms * rng.uniform(14, 27) * mhz / 1000
    near = int(rng.integers(150, 320))
    found: dict[str, float] = {
        schema.L2_SLICES: slices,
        schema.L2_SETS: 512,
        schema.L2_WAYS: 16,
        schema.SHARED_LATENCY: int(rng.integers(15, 35)),
        schema.L1_LATENCY: int(rng.integers(25, 45)),
        schema.L2_LATENCY_NEAR: near,
        schema.DRAM_LATENCY_NEAR: near + int(rng.integers(200, 400)),
        schema.L2_READ_BANDWIDTH: l2_rate,
        schema.DRAM_READ_BANDWIDTH: l2_rate * rng.uniform(0.2, 0.6),
    }
    for cache in (schema.CONST_L0, schema.CONST_L1):
        found |= {cache.line_bytes: 64, cache.sets: 4, cache.ways: 4, cache.bytes: KIB}
        found |= {cache.latency: 1, cache.miss_latency: 80}
    card = Card(
        name="Made-up card",
        identity=f"made-up-{seed}",
        simulated=True,
        compute_capability=(8, 0),
        sms=sms,
        l2_bytes=slices * 512 * 16 * LINE,
        memory_bytes=4 * GIB,
        memory_bus_bits=256,
        sm_clock_mhz=mhz,
        memory_clock_mhz=1000,
        shared_bytes_per_sm=64 * KIB,
        shared_bytes_per_block=63 * KIB,
        registers_per_sm=64 * KIB,
        threads_per_sm=1024,
        blocks_per_sm=16,
        persisting_l2_bytes=0,
    )
    findings = {key: measured(value, "", "Made up.", "") for key, value in found.items()}
    return Atlas(card).with_record(Record("made_up", findings))


def _added_cycles(stock: Microbenchmarks, extended: Microbenchmarks) -> dict[str, float]:
    """Measures the cycles that the simulator adds at each level, beyond what it adds at the level above."""
    facts, value = Facts(stock.atlas, _UNCALIBRATED), stock.atlas.value
    levels = (latencies.SHARED, latencies.L1, latencies.L2, latencies.DRAM)
    plain, ours = (
        {level.path: timed[f"{level.path}.latency"] - level.total(facts)[0] for level in levels}
        for timed in (each.latencies_in_sm() | each.mean_latencies() for each in (stock, extended))
    )
    constants = extended.constant_latencies()
    return {
        "shared": plain["shared"],
        "l1": plain["l1"],
        "l2": plain["l2"] - plain["l1"],
        "dram": plain["dram"] - plain["l2"],
        "plugin.l2": ours["l2"],
        "plugin.dram": ours["dram"] - ours["l2"],
        # A hit of one cycle is answered at once, so all its time is the simulator's.
        "plugin.constant_hit": constants[schema.CONST_L1.latency],
        "plugin.constant_miss": constants[schema.CONST_L1.miss_latency] - value(schema.CONST_L1.miss_latency),
    }


def fit(installation: Installation, folder: Path) -> tuple[Calibration, dict[str, float]]:
    """Returns the calibration and, for each path, its largest residual in cycles."""
    plugin = compile_plugin(installation, folder)
    terms, added, shares = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed in range(_CARDS):
        print(f"Card {seed + 1} of {_CARDS}", file=sys.stderr)
        atlas = made_up_card(seed)
        write_files(accel_sim_1_files(atlas, _UNCALIBRATED), folder, overwrite=True)
        simulation = Simulation(installation, folder)
        stock = Microbenchmarks(atlas, simulation)
        extended = Microbenchmarks(atlas, replace(simulation, plugin=plugin))
        for path, own in _added_cycles(stock, extended).items():
            terms[path].append(clocks(Facts(atlas, _UNCALIBRATED)).terms(path))
            added[path].append(own)
        for level, key in _STREAMS.items() if seed < _STREAMED_CARDS else ():
            shares[level].append(stock.bandwidth(key, _STREAM_BYTES_PER_SM) / atlas.value(key))
    cycles = {path: nnls(np.array(terms[path]), np.array(added[path]))[0].round(2).tolist() for path in PATHS}
    misses = {path: np.abs(np.dot(terms[path], cycles[path]) - added[path]).max().round(1) for path in PATHS}
    efficiency = {level: round(min(fmean(found), 1.0), 3) for level, found in shares.items()}
    return Calibration(cycles, efficiency), misses


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits the exports' calibration against a real simulator.")
    parser.add_argument("accel_sim", type=Path, help="accel-sim.out, or the checkout that it was built in")
    parser.add_argument("output", type=Path, help="the calibration.json to write")
    arguments = parser.parse_args()
    output = current_place(arguments.output)
    try:
        with TemporaryDirectory(prefix="gematlas-") as folder:
            calibration, misses = fit(Installation.at(arguments.accel_sim), Path(folder))
        text = json.dumps({**asdict(calibration), "largest_miss_in_cycles": misses}, indent=2) + "\n"
        write_files({output.name: text}, output.parent, overwrite=True)
    except GemAtlasError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

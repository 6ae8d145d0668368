"""The plug-in's caches, hashes and parameter reader, compiled without the simulator, against the twin."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.accel_sim.export import latencies
from gematlas.atlas_data.accel_sim.export.config import params_file
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.plugin.dram import banks
from gematlas.atlas_data.cache.cache_rules import Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policies import library, policy_named
from gematlas.atlas_data.formats import FORMATS
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.known_rules import RULE_FINDINGS
from gematlas.atlas_data.store.atlas_files import bundled_names
from gematlas.atlas_data.util.units import KIB, LINE, PAGE, SECTOR
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.simulator.microbenchmarks import physical
from gematlas.engine.simulator.plugin import compile_cpp
from gematlas.engine.simulator.traces import GLOBAL_BASE
from tests.atlas_data.accel_sim.export.benches import benched, unbenched
from tests.engine.simulator.twins import Reference, altered, random_turn, rivals
from tests.support.planted_dram import with_dram
from tests.support.planted_policies import ODD_RULES

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CXX") or shutil.which("g++")), reason="needs a C++17 compiler: g++, or CXX"
)
bundled = cache(load)


@cache
def params_of(atlas):
    return FORMATS["accel-sim-1"].files(atlas)["gematlas.params"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    sources = ["-I", str(files("gematlas.resources") / "plugin"), str(Path(__file__).with_name("driver.cc"))]
    compile_cpp(["-Wall", "-Wextra", "-D_GLIBCXX_ASSERTIONS", *sources], folder / "driver", "No driver")

    def run(params, steps=(), sms=0, addresses=()):
        """Four columns: where each step was served, its cycles, its slice and its set."""
        (folder / "params").write_bytes(params.encode())
        rows = zip(*np.broadcast_arrays(steps, sms, addresses), strict=True)
        text = "".join(f"{step} {sm} {address}\n" for step, sm, address in rows)
        done = subprocess.run(
            [folder / "driver", folder / "params"], input=text, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return np.array(done.stdout.split(), float).reshape(-1, 4).T

    return run


def with_odd_rules(atlas):
    atlas = altered(atlas, {key: getattr(ODD_RULES, field) for key, field in RULE_FINDINGS.items()})
    record = atlas.records["coherence"]
    table = replace(record.maps["table"], data=np.array(ODD_RULES.coherence, np.int8))
    return Atlas(
        atlas.card, {**atlas.records, "coherence": replace(record, maps={**record.maps, "table": table})}
    )


VARIANTS = {
    **{name: lambda name=name: bundled(name) for name in bundled_names()},
    "odd rules": lambda: with_odd_rules(bundled("h100")),
    "no set index": lambda: altered(bundled("h200"), {"l2.set_index": None, "l2.policy": "rrip2-hp-2"}),
    "no hash": lambda: altered(bundled("h100"), dict.fromkeys(["l2.slice_hash", "l2.set_index"])),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_lines_land_and_hit_as_in_the_twin(run, name):
    atlas, rng = VARIANTS[name](), np.random.default_rng(1)
    twin = Reference(atlas)
    ops, addresses = random_turn(rng, rivals(atlas, rng), 4000)
    ops, addresses = (
        np.append(ops, [0] * 1000),
        np.append(addresses, SECTOR * rng.integers(1 << 42, size=1000)),
    )
    sms = rng.choice(twin.two_sms_a_side(), len(ops))

    served, _, slices, sets = run(params_of(atlas), ops, sms, addresses)

    assert (slices == twin.twin.l2.route(physical(atlas, addresses))).all()
    assert (sets == twin.twin.l2.set_index(physical(atlas, addresses))).all()
    assert (served == twin.served(ops, sms, addresses)).all()
    assert np.bincount(served.astype(int), minlength=len(Served)).min() > 20


@pytest.mark.parametrize(
    "policy", [policy for policy in library(6) if policy.deterministic], ids=lambda p: p.name
)
def test_every_policy_replays_as_in_the_library(run, policy):
    lines = np.random.default_rng(2).integers(9, size=400)
    params = params_of(bundled("h100")) + f"l1.ways 6\nl1.policy {' '.join(map(str, policy.code))}\n"
    params += "l1.slices 1\nl1.sets 1\nl1.masks\nl2_sets.ways 1\nl2_sets.policy 0 0 0 0\n"

    served, *_ = run(params, int(Op.LOAD_L1), 0, lines * LINE)

    assert ((served == Served.L1) == policy.replay(lines)).all()


def test_the_sectors_of_one_instruction_are_one_use_of_their_line(run):
    atlas, rng = bundled("h100"), np.random.default_rng(3)
    lines = rng.integers(6, size=200)
    sectors = rivals(atlas, rng)[1][lines, None] + SECTOR * np.arange(4)

    served, *_ = run(params_of(atlas), ["1", "1+", "1+", "1+"] * len(lines), 0, sectors.ravel())

    assert ((served == Served.L1).reshape(-1, 4) == atlas.l1.replay(lines)[:, None]).all()


def test_l1_holds_what_the_carve_out_leaves_and_no_more(run):
    atlas = bundled("h100")
    carve_out, size = atlas.value("l1.carve_outs")[-2], atlas.value("l1.data_bytes")[-2]

    def hits(footprint):
        lap = list(range(GLOBAL_BASE, GLOBAL_BASE + footprint, LINE))
        served, *_ = run(
            params_of(atlas), ["shared", *["1"] * 2 * len(lap)], 0, [carve_out - KIB, *lap, *lap]
        )
        return (served[-len(lap) :] == Served.L1).mean()

    assert hits(size) == 1
    assert hits(size + KIB) < 1


def test_the_fabric_keeps_the_measured_latencies_apart(run):
    atlas = bundled("h200")
    twin, lines = Reference(atlas), GLOBAL_BASE + LINE * np.arange(0, 4000, 7)
    sm, *_, across = twin.two_sms_a_side()
    readers = np.repeat([sm, sm, across], len(lines))

    served, cycles, slices, _ = run(params_of(atlas), 0, readers, np.tile(lines, 3))

    far = twin.twin.sm_partition[readers] != twin.twin.l2.slice_partition[slices.astype(int)]
    beyond_hit = cycles - atlas.map("slices", "load_latency")[readers, slices.astype(int)]
    near_hit = beyond_hit[(served == Served.HOME) & ~far].mean()
    for key, where, is_far, hit in (
        ("l2.latency.copy", Served.COPY, True, "l2.latency.copy"),
        ("l2.latency.far", Served.HOME, True, "l2.latency.copy"),
        ("dram.latency.near", Served.DRAM, False, "l2.latency.near"),
        ("dram.latency.far", Served.DRAM, True, "l2.latency.copy"),
    ):
        # The driver's DRAM answers at once, where the simulator's takes a few cycles.
        found = beyond_hit[(served == where) & (far == is_far)].mean() - near_hit
        assert found == pytest.approx(atlas.value(key) - atlas.value(hit), abs=10), key


def test_constants_miss_through_their_own_first_level_into_the_gpcs_cache(run):
    atlas = bundled("h100")
    gpcs = atlas.map("topology", "sm_gpc")
    neighbour, stranger = np.flatnonzero(gpcs == gpcs[0])[1], np.flatnonzero(gpcs != gpcs[0])[0]
    steps = ["indexed", "indexed", "operand", "operand", "indexed", "indexed"]

    _, cycles, *_ = run(params_of(atlas), steps, [0, 0, 0, 0, neighbour, stranger], 4096)

    keys = ["gcc.miss_latency", "l1.latency", "l0.miss_latency", "l0.latency", "l1.miss_latency"]
    assert cycles == pytest.approx([atlas.value(f"const.{key}") for key in (*keys, keys[0])], abs=1)


def test_a_cold_constant_comes_from_dram_once(run):
    atlas = bundled("h100")
    gpcs = atlas.map("topology", "sm_gpc")

    _, cycles, *_ = run(params_of(atlas), "cold", [0, np.flatnonzero(gpcs != gpcs[0])[0]], 4096)

    dram, l2 = (level.total(Facts(atlas))[0] for level in (latencies.DRAM, latencies.L2))
    assert cycles - atlas.value("const.gcc.miss_latency") == pytest.approx([dram - l2, 0], abs=1)


@cache
def plain_params():
    return params_of(benched(unbenched(bundled("h100"))))


def burst(run, settings, step, sms, addresses, warm=True):
    """The cycles of these accesses, all sent at once. Neighbours in one line are one instruction's."""
    sms, addresses = np.broadcast_arrays(sms, GLOBAL_BASE + addresses)
    joined = np.diff(addresses // LINE, prepend=0) == 0
    steps = [f"{step}{'+' * int(same)}&" for same in joined]
    steps[-1] = steps[-1][:-1]
    rates = "fabric.read_rate 32\nfabric.write_rate 32\n"
    return run(plain_params() + rates + settings, steps * (1 + warm), *np.tile([sms, addresses], 1 + warm))[
        1, -1
    ]


@pytest.mark.parametrize(
    ("setting", "step", "stride", "cycles_each"),
    [
        ("lone_read 2", "0", SECTOR, 1),
        ("lone_read 2", "0", LINE, 2),
        ("lone_write 3", "3", SECTOR, 1),
        ("lone_write 3", "3", LINE, 3),
        ("partial_write 2", "3", SECTOR, 1),
        ("partial_write 2", "3p", SECTOR, 2),
    ],
)
def test_lone_and_partial_sectors_cost_more_than_those_of_whole_lines(
    run, setting, step, stride, cycles_each
):
    short, long = (burst(run, f"fabric.{setting}\n", step, 0, stride * np.arange(n)) for n in (400, 2400))

    assert (long - short) / 2000 == pytest.approx(cycles_each, rel=0.05)


def test_fills_wait_for_the_bandwidth_of_stores(run):
    free, paid = (
        burst(run, f"fabric.fill_write {cost}\n", "0", 0, SECTOR * np.arange(4000), warm=False)
        for cost in (0, 2)
    )

    assert (free, paid) == pytest.approx((4000, 8000), rel=0.2)


def test_reads_of_one_sector_merge_within_a_gpc_only(run):
    gpcs = bundled("h100").map("topology", "sm_gpc")
    neighbours, strangers = np.flatnonzero(gpcs == gpcs[0])[:6], np.unique(gpcs, return_index=True)[1][:6]
    addresses = SECTOR * np.arange(2000).repeat(6)

    together, apart = (
        burst(run, "fabric.merged_reads 3\n", "0", np.tile(sms, 2000), addresses)
        for sms in (neighbours, strangers)
    )

    assert (together, apart) == pytest.approx((4000, 12000), rel=0.15)


def test_a_bank_opens_one_row_at_a_time(run):
    one_bank = plain_params() + "banks.per_channel 1\nbanks.refresh_cycles 0\nbanks.row_cycles 90\n"

    _, waits, *_ = run(one_bank, "bank", [0, 0, 10, 10, 10, 500, 500], KIB * np.array([0, 0, 1, 2, 1, 2, 0]))

    assert waits.tolist() == [0, 0, 80, 170, 80, 0, 0]


def test_the_probed_banks_and_rows_conflict_as_in_the_twin(run):
    atlas, rng = with_dram(), np.random.default_rng(5)
    measured = params_file(atlas, [banks(Facts(atlas))])
    others = [line for line in plain_params().splitlines() if not line.startswith("banks.")]
    first = LINE * rng.integers(1 << 26, size=40_000)
    pairs = np.stack([first, first + LINE * rng.integers(1, 2500, len(first))], axis=1)
    twin, times = blueprint_of(atlas), np.repeat(1000 * np.arange(len(pairs)), 2)
    slices, bank, row = (
        np.diff(place(pairs))[:, 0] for place in (twin.l2.route, twin.dram.bank, twin.dram.row)
    )

    _, waits, *_ = run(
        "\n".join([*others, measured, "banks.refresh_cycles 0\n"]), "bank", times, pairs.ravel()
    )

    one_bank = (slices == 0) & (bank == 0)
    assert min((one_bank & (row == 0)).sum(), (one_bank & (row != 0)).sum()) > 20
    assert waits[1::2] == pytest.approx((one_bank & (row != 0)) * atlas.value("dram.row_conflict"))
    assert re.search(r"banks.refresh_period 54[56]\d\b", measured), "3900 ns at 1400 MHz"


def test_a_refresh_holds_up_its_share_of_reads(run):
    times = 200 * np.arange(3000)

    _, waits, *_ = run(plain_params() + "banks.refresh_period 4001\n", "bank", times, KIB * np.arange(3000))

    assert (waits > 0).mean() == pytest.approx(400 / 4001, abs=0.02)
    assert 380 < waits.max() <= 400


def test_a_constant_set_follows_its_policy(run):
    atlas, lines = bundled("h100"), np.random.default_rng(4).integers(6, size=300)
    way = atlas.value("const.l1.sets") * atlas.value("const.l1.line_bytes")

    depth, *_ = run(params_of(atlas), "indexed", 0, lines * way)

    policy = policy_named(atlas.value("const.l1.policy"), atlas.value("const.l1.ways"))
    assert ((depth == 0) == policy.replay(lines)).all()


def test_a_page_can_be_given_its_frame(run):
    atlas, offsets = bundled("h200"), np.arange(0, PAGE, 97 * LINE)

    *_, slices, _ = run(
        params_of(atlas) + f"card.page_frames {GLOBAL_BASE:#x} 777\n", 0, 0, GLOBAL_BASE + offsets
    )

    assert (slices == Reference(atlas).twin.l2.route(777 * PAGE + offsets)).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("l1.way 8", "l1.way is not a parameter"),
        ("l1.ways four", "l1.ways needs whole numbers, not four"),
        ("l1.ways 0", "l1.ways cannot be 0"),
        ("l1.sets 100", "l1.masks does not index"),
        ("l1.policy 9 0 0 0", "l1.policy is no policy"),
        ("l2_sets.sets 256", "l2_sets.sets is not the 320"),
        ("card.slices 40", "slice_hash.table needs numbers below 40"),
        ("partitions.sm_side 0 1", "needs 132 values, not 2"),
        ("fabric.read_rate -1", "needs numbers from 0 up"),
        ("format 2", "not a parameter file of format 1"),
        ("format 1".encode("utf-16-le").decode(), "is UTF-16"),
        ("# a comment\rformat 2", "carriage return alone"),
    ],
)
def test_a_bad_parameter_is_named(run, line, message):
    with pytest.raises(RuntimeError, match=message):
        run(f"{params_of(bundled('h100'))}{line}\n")


def test_parameters_survive_a_windows_editor(run):
    params, addresses = params_of(bundled("h100")), LINE * np.arange(50)

    saved = "\ufeff" + params.replace("\n", "\r\n").replace(" ", "\t").replace("0x", "0X").rstrip()

    assert (run(saved, 0, 0, addresses) == run(params, 0, 0, addresses)).all()

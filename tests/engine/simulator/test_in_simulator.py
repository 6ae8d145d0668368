"""Exports and the plug-in in the Accel-Sim 1.x that GEMATLAS_ACCEL_SIM names. With -s, it prints figures."""

import os
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.accel_sim.export import latencies
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.plugin.params import PARTS, params
from gematlas.atlas_data.cache.cache_rules import Served
from gematlas.atlas_data.formats import FORMATS, write_files
from gematlas.atlas_data.store.atlas_files import bundled_names
from gematlas.atlas_data.util.units import KIB, LINE
from gematlas.engine.simulator import traces
from gematlas.engine.simulator.installation import Installation, SimulatorError
from gematlas.engine.simulator.microbenchmarks import Microbenchmarks
from gematlas.engine.simulator.plugin import PLUGIN_FILE, compile_cpp, compile_plugin
from gematlas.engine.simulator.running import Simulation
from tests.atlas_data.accel_sim.export.benches import benched
from tests.engine.simulator.twins import TWINS, Reference, altered, random_turn, rivals, twin_atlas
from tests.support.cli import gematlas

pytestmark = pytest.mark.accelsim

CARDS = [*bundled_names(), "planted"]
OPCODES = (traces.LOAD_PAST_L1, traces.LOAD, traces.ATOMIC, traces.STORE)
PLACES = {
    "store": Served.NOTHING,
    "l1_hit": Served.L1,
    "l2_copy": Served.COPY,
    "l2": Served.HOME,
    "dram": Served.DRAM,
}
PAUSE = ["00000001 1 R2 MUFU.RCP 1 R2 0"] * 10
"""Nothing waits for a store, so the next access could overtake it."""


@cache
def atlas_named(name):
    """All have microbenchmarks, but for one twin."""
    atlas = twin_atlas(name) if name in TWINS else load(name)
    return atlas if "bench" in atlas.records or name == "divided" else benched(atlas)


def without_banks(atlas):
    """A measured latency is a median, which leaves out the reads that meet a refresh."""
    return [part for part in params(Facts(atlas)).parts if part != "banks"]


@pytest.fixture(scope="module")
def installation():
    return Installation.at(Path(os.environ["GEMATLAS_ACCEL_SIM"]))


@pytest.fixture(scope="module")
def plugin(installation, tmp_path_factory):
    return compile_plugin(installation, tmp_path_factory.mktemp("plugin"))


@pytest.fixture
def simulate(installation, plugin, tmp_path):
    def simulate(atlas, options="", **changes):
        files = FORMATS["accel-sim-1"].files(atlas)
        files["gpgpusim.config"] += options
        write_files(files, tmp_path, overwrite=True)
        return replace(Simulation(installation, tmp_path, plugin), **changes)

    return simulate


def mixed_kernel(shared_bytes=0):
    """Four blocks that share some lines, and use every path to memory."""

    def warp(number):
        own = [traces.GLOBAL_BASE + (number * 4 + turn) * traces.WIDE_BYTES for turn in range(4)]
        return [
            *traces.streamed(traces.LOAD, [*own, traces.GLOBAL_BASE, *own]),
            *traces.streamed(traces.STORE, own),
            *traces.streamed(traces.LOAD_PAST_L1, own[:1]),
            *traces.chained(traces.ATOMIC, [traces.GLOBAL_BASE]),
            *traces.chained(traces.CONSTANT_LOAD, [64 * number, 0]),
            *traces.chained(traces.SHARED_LOAD, [traces.SHARED_BASE]),
        ]

    return traces.Kernel([[warp(2 * block), warp(2 * block + 1)] for block in range(4)], shared_bytes)


def assert_close(name, found, expected, share):
    for key, value in expected.items():
        print(f"\n{name} {key}: {found[key]:.1f} for {value:.1f} ({found[key] / value - 1:+.1%})", end="")
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=share)


@pytest.mark.parametrize("name", [*bundled_names(), *TWINS])
def test_an_export_runs_to_the_end_and_an_idle_plugin_changes_nothing(simulate, name):
    atlas = atlas_named(name)
    kernels = [mixed_kernel(), mixed_kernel(atlas.card.shared_bytes_per_block)]

    stock, idle, full = (simulate(atlas, **how).run(kernels) for how in ({"plugin": None}, {"parts": []}, {}))

    assert idle.cycles == stock.cycles != full.cycles
    assert full.each_kernel("^gpu_sim_insn = ") == stock.each_kernel("^gpu_sim_insn = ")


@pytest.mark.parametrize("part", PARTS)
def test_each_part_runs_alone_and_can_be_left_out(simulate, part):
    def run(parts):
        log = simulate(atlas_named("planted"), parts=parts).run([mixed_kernel()])
        return log.cycles, log.each_kernel(r"^gematlas_\w+ = ")

    assert run([part]) != run([])
    assert run([other for other in PARTS if other != part]) != run(list(PARTS))


def test_instruction_fetches_pass_through_the_fabric(simulate):
    log = simulate(atlas_named("planted"), "-gpgpu_perfect_inst_const_cache 0\n").run([mixed_kernel()])

    assert log.each_kernel(r"L2_cache_stats_breakdown\[INST_ACC_R\]\[MISS\] = ")[0] > 0


@pytest.mark.parametrize("name", [*CARDS, "divided", "random"])
def test_latencies_with_the_plugin(simulate, name):
    atlas = atlas_named(name)
    benchmarks = Microbenchmarks(atlas, simulate(atlas, parts=without_banks(atlas)))

    found = benchmarks.latencies_by_partition() | benchmarks.latencies_in_sm()
    if atlas.knows("const.gcc.miss_latency"):
        found |= benchmarks.constant_latencies()

    assert_close(name, found, {key: atlas.value(key) for key in found}, 0.05)


@pytest.mark.parametrize(("name", "how"), [*((name, "stock") for name in CARDS), ("rtx4090", "plug-in")])
def test_mean_latencies_through_l1(simulate, name, how):
    atlas = atlas_named(name)
    changes = {"plugin": None} if how == "stock" else {"parts": without_banks(atlas)}
    benchmarks = Microbenchmarks(atlas, simulate(atlas, **changes))

    found = benchmarks.latencies_in_sm() | benchmarks.mean_latencies()

    levels = (latencies.SHARED, latencies.L1, latencies.L2, latencies.DRAM)
    expected = {f"{level.path}.latency": level.total(Facts(atlas))[0] for level in levels}
    assert_close(f"{name} {how}", found, expected, 0.05)


@pytest.mark.parametrize(
    ("how", "key"),
    [
        *(("plug-in", f"{level}.bandwidth.{way}") for level in ("l2", "dram") for way in ("read", "write")),
        *(("stock", f"{level}.bandwidth.read") for level in ("l2", "dram")),
    ],
)
@pytest.mark.parametrize("name", CARDS)
def test_bandwidth(simulate, name, how, key):
    atlas = atlas_named(name)
    if (name, how, key) == ("planted", "stock", "l2.bandwidth.read"):
        pytest.skip(
            "random routing loads the slices of so small an L2 unevenly, and the busiest sets the pace"
        )
    if key == "dram.bandwidth.write":
        # Filling all of L2 first would take the simulator many minutes.
        size = atlas.value("l2.slices") * 4 * atlas.value("l2.ways") * LINE
        atlas = altered(atlas, {"l2.sets": 4, "l2.set_index": None}, l2_bytes=size)
    simulation = simulate(atlas, **{"plugin": None} if how == "stock" else {})

    size = 24 * KIB if atlas.card.sms > 32 else 72 * KIB
    if (how, key) == ("plug-in", "dram.bandwidth.read"):
        # Both streams must outlast a warp's eight loads in flight, or only the longer one would stall on
        # refreshes, and their start and end would not cancel.
        size *= 6

    found = Microbenchmarks(atlas, simulation).bandwidth(key, size)

    assert_close(f"{name} {how}", {key: found}, {key: atlas.value(key)}, 0.1)


@pytest.mark.parametrize(("name", "length"), [("h100", 40), ("h200", 40), ("planted", 150), ("divided", 150)])
def test_sequences_hit_and_miss_as_in_the_twin(simulate, tmp_path, name, length):
    atlas, rng = atlas_named(name), np.random.default_rng(5)
    twin, pools = Reference(atlas), rivals(atlas, rng)
    kernels, expected = [], []
    for sm in twin.two_sms_a_side()[[0, 2, 1, 3, 0, 2]]:
        ops, addresses = random_turn(rng, pools, length)
        steps = []
        for op, address in zip(ops, addresses, strict=True):
            steps += traces.chained(OPCODES[op], [address]) + PAUSE * (OPCODES[op] == traces.STORE)
        kernels.append(traces.on_sms({sm: steps}, atlas.card.sms))
        twin.launch()
        expected += zip([sm] * length, addresses, twin.served(ops, sm, addresses), strict=True)

    log = simulate(atlas, variables={"GEMATLAS_LOG": str(tmp_path / "log")}).run(kernels)

    rows = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    found = [
        (int(sm), int(address, 16), PLACES[place.removesuffix("_near").removesuffix("_far")])
        for _, sm, address, place in rows
    ]
    assert found == expected
    assert {served for *_, served in found} == set(Served)
    assert log.each_kernel("L2_total_cache_misses = ")[-1] == sum(
        served == Served.DRAM for *_, served in expected
    )


@pytest.mark.parametrize(
    ("symbol", "hook"),
    [
        ("_ZN8l1_cache6accessEyP9mem_fetchjRNSt7__cxx114listI11cache_eventSaIS4_EEE", "l1_cache::access"),
        ("_ZNK33linear_to_raw_address_translation11addrdec_tlxEyP9addrdec_t", "addrdec_tlx"),
        ("_ZN15shader_core_ctx6decodeEv", "shader_core_ctx::decode"),
        ("_ZN10shd_warp_t7waitingEv", "shd_warp_t::waiting"),
        ("_ZN9ldst_unit5cycleEv", "ldst_unit::cycle"),
        ("_ZN21memory_partition_unit10dram_cycleEv", "dram_cycle"),
        ("_ZN9gpgpu_sim11print_statsEy", "gpgpu_sim::print_stats"),
        ("_ZN9gpgpu_sim6launchEP13kernel_info_t", "gpgpu_sim::launch"),
    ],
)
def test_a_bypassed_hook_voids_the_run(simulate, plugin, tmp_path, symbol, hook):
    """A library ahead of the plug-in calls the simulator's own function, as an optimising linker would."""
    (source := tmp_path / "bypass.cc").write_text(
        f"""#include <dlfcn.h>
        extern "C" long {symbol}(long a, long b, long c, long d, long e) {{
          static void *own = dlsym(dlopen("libcudart.so", RTLD_LAZY | RTLD_NOLOAD), "{symbol}");
          return ((long (*)(long, long, long, long, long))own)(a, b, c, d, e);
        }}"""
    )
    compile_cpp(["-shared", "-fPIC", str(source), "-ldl"], tmp_path / "bypass.so", "No bypass")
    variables = {"LD_PRELOAD": f"{tmp_path / 'bypass.so'}:{plugin}"}
    simulation = simulate(
        atlas_named("planted"), parts=["slice_hash", "constants", "l1", "core", "banks"], variables=variables
    )
    loads = traces.chained(traces.LOAD, [traces.GLOBAL_BASE]) if hook != "l1_cache::access" else []

    with pytest.raises(SimulatorError, match=f"bypassed the hook .*{hook}"):
        simulation.run([traces.Kernel([[loads + traces.chained(traces.STORE, [traces.GLOBAL_BASE])]])])


@pytest.mark.parametrize(
    ("options", "parts", "message"),
    [
        ("-gpgpu_n_clusters 4\n", None, "card.sms is 18, and the simulator's config has 4"),
        ("-gpgpu_flush_l2_cache 1\n", None, "needs -gpgpu_flush_l2_cache 0"),
        ("", ["l3"], "there is no part l3"),
        ("", ["constants"], "lack the part constants"),
    ],
)
def test_a_mismatch_stops_the_run(simulate, options, parts, message):
    with pytest.raises(SimulatorError, match=message):
        simulate(atlas_named("divided"), options, parts=parts).run([mixed_kernel()])


def test_the_command_builds_a_plugin_that_finds_its_parameters_beside_it(installation, tmp_path):
    write_files(FORMATS["accel-sim-1"].files(atlas_named("planted")), folder := tmp_path / "first place")

    done = gematlas("build-plugin", folder, "--accel-sim", installation.executable)

    assert "banks, constants, core, l1, l2_sets, partitions, slice_hash" in " ".join(done.out.split())
    moved = shutil.move(folder, tmp_path / "moved")
    simulation = Simulation(installation, moved, variables={"LD_PRELOAD": str(moved / PLUGIN_FILE)})
    assert simulation.run([mixed_kernel()]).each_kernel("gematlas_dram_far = ")[0] > 0

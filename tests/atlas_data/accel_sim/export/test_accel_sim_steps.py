"""What the microbenchmarks add to an export, and the steps of a study."""

from collections import Counter
from functools import cache

import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.accel_sim.check import check_text
from gematlas.atlas_data.accel_sim.export.steps import STEPS, bandwidth_control, step_files
from gematlas.atlas_data.formats import FORMATS, ExportError
from gematlas.atlas_data.util.units import MIB, SECTOR
from gematlas.engine.workloads.catalogue import SELECTIONS
from tests.atlas_data.accel_sim.export.benches import CYCLES, PIPELINES, benched, unbenched, with_pipelines
from tests.support.atlases import atlas_of

export = FORMATS["accel-sim-1"].files
STREAMS = {"l2.bandwidth.read": 3200, "l2.bandwidth.write": 1600, "dram.bandwidth.read": 1000}


@cache
def h100():
    return benched(unbenched(load("h100")))


@cache
def files_of(step):
    return step_files(h100(), step)


def values(text):
    """By key. A later line overrides an earlier one."""
    lines = (line.partition("#")[0].split() for line in text.splitlines())
    return {words[0].lstrip("-"): " ".join(words[1:]) for words in lines if words}


def parameters(atlas):
    return values(export(atlas)["gematlas.params"])


def test_the_costs_that_were_planted_come_back():
    files = export(benched(atlas_of({"l2.latency.near": 255, "link.sm.bandwidth": 64}, sm_clock_mhz=1000)))

    found = values(files["gematlas.params"])
    expected = {
        "core.launch_ramp": 400,
        "core.block_cycles": 2,
        "core.blocks_ahead": 500,
        "core.warp_cycles": 3,
        "core.alu_cycles": 4,
        "core.divide_cycles": 50,
        "core.divide_interval": 16,
        "core.intake_sectors": 2,
        "banks.refresh_cycles": 400,
    }
    assert {key: float(found[key]) for key in expected} == expected
    options = values(files["gpgpusim.config"])
    assert options["gpgpu_kernel_launch_latency"] == str(2400 - 255 - 45)
    assert options["ptx_opcode_latency_int"].endswith(",30")


def test_the_fabric_weighs_sectors_against_the_cards_streams():
    read, write = (SECTOR / STREAMS[f"l2.bandwidth.{way}"] for way in ("read", "write"))
    costs = {
        ("regather_64m", "regather_32m"): 2**20 * 1.5 * read,
        ("all_lap_256x1024k", "all_lap_256x256k"): 3 * 2**20 * read / 4,
        ("store_128x4x128", "store_128x1x128"): 3 * 2**15 * 3 * write,
        ("store_32x4x128", "store_32x1x128"): 3 * 2**15 * 2 * write,
        ("copy_4m", "copy_1m"): 3 * 2**15 * 1.5 * write,
    }
    cycles = {name: 5000 + cost * (name == pair[0]) for pair, cost in costs.items() for name in pair}

    found = parameters(benched(atlas_of(STREAMS, sm_clock_mhz=1000), **cycles))

    names = ("lone_read", "merged_reads", "lone_write", "partial_write", "fill_write")
    assert [float(found[f"fabric.{name}"]) for name in names] == [1.5, 4, 3, 2, 0.5]


def test_without_microbenchmarks_the_export_says_what_it_lacks():
    files = export(unbenched(h100()))

    assert values(files["gpgpusim.config"])["gpgpu_kernel_launch_latency"] == "0"
    assert "a launch is free (bench.grid_128x32.cycles is not probed)" in files["NOTES.md"]
    assert "- `core`: bench.grid_128x32.cycles is not probed." in files["NOTES.md"]
    assert "core" not in values(files["gematlas.params"])["parts"]
    assert bandwidth_control(unbenched(h100())) is None


def test_noise_gives_no_cost_below_nothing():
    atlas = benched(atlas_of(STREAMS), **{name: 3000 - turn for turn, name in enumerate(CYCLES)})

    texts = {key: text for key, text in parameters(atlas).items() if key.startswith(("core", "banks"))}
    found = {key: min(map(float, text.split())) for key, text in texts.items()}

    assert min(found.values()) == 0
    assert 1 <= found["core.divide_interval"] <= found["core.divide_cycles"]


def test_no_step_reads_a_workloads_cycles():
    atlas = benched(h100(), **dict.fromkeys([*SELECTIONS["tuning"], *SELECTIONS["held-out"]], 12345))

    assert all(step_files(atlas, step) == files_of(step) for step in STEPS)
    assert bandwidth_control(atlas) == bandwidth_control(h100())
    assert set(CYCLES) <= set(SELECTIONS["micro"])


@pytest.mark.parametrize("step", STEPS)
def test_a_step_passes_check_config_and_starts_cold(step):
    text = files_of(step)["gpgpusim.config"]

    assert not check_text(text + files_of(step)["trace.config"]).errors
    assert values(text)["gpgpu_perf_sim_memcpy"] == "0"


def test_each_step_adds_its_parts_to_the_same_core():
    parts = {
        step: set(values(files_of(step).get("gematlas.params", "parts"))["parts"].split()) for step in STEPS
    }

    assert parts["stock"] == set()
    assert parts["baseline"] == {"core", "banks"}
    assert parts["l1"] - parts["baseline"] == {"l1"}
    assert parts["l2"] - parts["l1"] == {"slice_hash", "l2_sets", "partitions"}
    assert parts["constant"] - parts["l2"] == {"constants"}
    assert files_of("constant")["gematlas.params"] == export(h100())["gematlas.params"]


def test_the_baseline_lacks_nothing_but_the_caches():
    baseline, full = (
        values(files_of(step)["gpgpusim.config"] + files_of(step)["gematlas.params"])
        for step in ("baseline", "constant")
    )

    differing = {key for key in baseline if baseline[key] != full[key]}

    assert differing <= {"parts", "gpgpu_unified_l1d_size", "gpgpu_const_cache:l1"} | {
        f"gpgpu_{name}" for name in ("cache:dl1", "cache:dl2", "l1_banks")
    }
    assert (baseline["gpgpu_unified_l1d_size"], baseline["gpgpu_memory_partition_indexing"]) == ("256", "4")


def test_the_random_hash_is_balanced_and_the_only_change():
    control, full = (values(files_of(step)["gematlas.params"]) for step in ("random-hash", "constant"))

    loads = Counter(control["slice_hash.page"].split())
    assert len(loads) == 80
    assert max(loads.values()) - min(loads.values()) == 1
    assert {key.partition(".")[0] for key, _ in control.items() ^ full.items()} == {"slice_hash"}


def test_the_bandwidth_control_is_exact_on_a_short_stream():
    control = bandwidth_control(benched(atlas_of(STREAMS, sm_clock_mhz=500)))

    assert control.bytes_per_cycle == 2000
    assert control.launch_cycles + MIB / 2000 == pytest.approx(CYCLES["read_1m"])


def test_an_unknown_step_is_named():
    with pytest.raises(ExportError, match="no step 'l3'"):
        step_files(h100(), "l3")


def test_traces_get_the_measured_timings_and_ptx_mode_keeps_its_config():
    files, before = export(with_pipelines(h100())), export(h100())
    timings = values(files["trace.config"])

    assert files["gpgpusim.config"] == before["gpgpusim.config"]
    assert timings["trace_opcode_latency_initiation_sfu"] == "16,8"
    assert timings["trace_opcode_latency_initiation_spec_op_3"] == "19,3"
    assert "# measured: pipeline.mufu.latency = 21 cycles" in files["trace.config"]
    assert "# assumed: 18 (pipeline.mufu.latency is not probed)" in before["trace.config"]
    assert parameters(h100())["core.sass.shuffle"] == "30 4"
    assert parameters(h100())["core.sass.mma"] == "32 6"
    conflicting = with_pipelines(benched(h100(), fma_2048x1024=2000 + 17_500), fp32=(4, 1.6))
    assert parameters(conflicting)["core.sass.fp32"] == "4 1"
    assert before["NOTES.md"].count("bench ATLAS pipelines") == 1
    assert parameters(with_pipelines(h100()))["core.sass.branch_cycles"] == "7 19"


def test_timings_that_no_pipeline_holds_still_run():
    files = export(with_pipelines(h100(), **dict.fromkeys(PIPELINES, (900, 40))))

    assert not check_text(files["gpgpusim.config"] + files["trace.config"]).errors
    assert "the longest that the unit's pipeline holds" in files["trace.config"]

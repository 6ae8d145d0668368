import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.accel_sim.check import Dialect, check_files, check_text
from gematlas.atlas_data.accel_sim.check.problems import Rule
from gematlas.atlas_data.formats import FORMATS
from gematlas.atlas_data.model.finding import inconclusive
from gematlas.atlas_data.util.units import KIB
from tests.atlas_data.accel_sim.check.faults import FAULTS, L2
from tests.atlas_data.accel_sim.check.tiny import TINY
from tests.support.atlases import atlas_of

TINY_CARD = {
    "sms": 2,
    "sm_clock_mhz": 1000,
    "threads_per_sm": 512,
    "l2_bytes": 64 * KIB,
    "shared_bytes_per_sm": 16 * KIB,
}


def test_the_tiny_model_has_no_problem():
    assert check_text(TINY).problems == []


def test_every_rule_for_1x_has_a_config_that_the_simulator_is_run_on():
    # PTX mode has a test of its own, and the other two need 2.0 or an atlas.
    assert set(Rule) - {fault.rule for fault in FAULTS} == {"trace-option", "partitions", "atlas"}


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_a_fault_is_reported_on_its_line_with_its_effect(fault, tmp_path):
    problems = check_files([fault.write(tmp_path)], Dialect.ONE).problems

    assert (fault.rule, fault.effect, fault.reported_line) in [(p.rule, p.effect, p.line) for p in problems]
    assert {p.rule for p in problems if p.severity == "error"} <= {fault.rule}


def test_lost_sets_are_counted_and_the_nearest_geometry_is_named():
    (error,) = check_text(TINY + L2.format(320, 16, "X")).errors

    assert "only 128 sets are ever used. 256 sets of 20 ways" in error.message


@pytest.mark.parametrize(
    ("channels", "partitions", "rules"),
    [
        (40, 2, []),
        (48, 2, []),
        (20, 2, ["routing"]),
        (47, 2, ["routing", "partitions"]),
        (48, 3, ["partitions"]),
    ],
)
def test_the_routing_and_partitions_of_2_0(channels, partitions, rules):
    added = f"-gpgpu_n_chiplet_partition {partitions}\n-gpgpu_n_mem {channels}\n"
    added = f"-gpgpu_memory_partition_indexing 6\n{added}"

    assert [error.rule for error in check_text(TINY + added).errors] == rules


@pytest.mark.parametrize(
    ("added", "option", "effect"),
    [
        ("-gpgpu_n_chiplet_partition 2 -gpgpu_n_clusters 1", "gpgpu_n_chiplet_partition", "crash"),
        ("-gpgpu_n_chiplet_partition 2 -gpgpu_n_clusters 3", "gpgpu_n_chiplet_partition", "crash"),
        (
            "-gpgpu_n_chiplet_partition 2 -chiplet_partition_stride 3000",
            "chiplet_partition_stride",
            "misleads",
        ),
        ("-inter_chiplet_queue_size 0", "inter_chiplet_queue_size", "hang"),
        ("-gpgpu_lrc_enabled 1 -gpgpu_lrc_max_entries 0", "gpgpu_lrc_max_entries", "hang"),
        ("-gpgpu_lrc_enabled 1 -gpgpu_lrc_max_merged 0", "gpgpu_lrc_max_merged", "crash"),
        (
            "-gpgpu_simple_dram_model 1 -gpgpu_simple_dram_clock_multiplier 0",
            "gpgpu_simple_dram_clock_multiplier",
            "hang",
        ),
    ],
)
def test_the_sizes_that_2_0_cannot_run_with_are_errors(added, option, effect):
    assert [(error.option, error.effect) for error in check_text(TINY + added).errors] == [(option, effect)]


@pytest.mark.parametrize(
    "added",
    [
        "-gpgpu_lrc_enabled 0 -gpgpu_lrc_max_entries 0",
        "-gpgpu_cache:dl2 S:64:128:16,L:T:m:L:X,A:256:8,32:0,32",
    ],
)
def test_an_unused_coalescer_and_a_write_through_l2_are_no_errors(added):
    assert check_text(TINY + added).errors == []


def differences(findings, text=TINY, **card):
    report = check_text(text, atlas=atlas_of(findings, **TINY_CARD | card))
    return [(problem.option, problem.message) for problem in report.problems if problem.effect == "differs"]


@pytest.mark.parametrize(
    ("key", "agrees", "differs", "option"),
    [
        ("topology.sms", 2, 3, "gpgpu_n_clusters"),
        ("l2.slices", 4, 80, "gpgpu_n_mem"),
        ("l2.partitions", 1, 2, "gpgpu_n_mem"),
        ("l2.sets", 16, 320, "gpgpu_cache:dl2"),
        ("l2.ways", 8, 16, "gpgpu_cache:dl2"),
        ("l2.bytes", 64 * KIB, 80 * KIB, "gpgpu_cache:dl2"),
        ("l2.policy", "LRU", "fifo", "gpgpu_cache:dl2"),
        ("l1.unified_bytes", 32 * KIB, 249 * KIB, "gpgpu_unified_l1d_size"),
        ("const.l1.bytes", 2 * KIB, 4 * KIB, "gpgpu_const_cache:l1"),
        ("l1.latency", 24, 60, "gpgpu_l1_latency"),
        ("l2.latency.near", 66, 270, "gpgpu_l2_rop_latency"),
        ("dram.latency.near", 120, 560, "dram_latency"),
        ("l2.bandwidth.read", 110, 200, "gpgpu_clock_domains"),
        ("dram.bandwidth.read", 60, 30, "gpgpu_clock_domains"),
    ],
)
def test_a_finding_is_compared_with_its_option_if_it_is_conclusive(key, agrees, differs, option):
    ((found, message),) = differences({key: differs})

    assert (found, f"({key})" in message) == (option, True)
    assert differences({key: agrees}) == differences({key: inconclusive("noisy")}) == []


def test_the_capacity_that_is_compared_is_the_one_in_use():
    assert "L2 in use: 8 KiB here, 64 KiB on the card" in differences({}, TINY + L2.format(17, 8, "L"))[0][1]


def test_a_twin_is_not_called_the_card():
    assert "on the simulated card" in differences({"l2.slices": 80}, simulated=True)[0][1]


@pytest.mark.parametrize("dialect", Dialect)
def test_an_export_differs_from_its_own_atlas_in_no_latency_or_bandwidth(dialect):
    atlas = load("h100")
    problems = check_text(FORMATS[dialect].files(atlas)["gpgpusim.config"], dialect, atlas).problems

    assert any("l2.sets" in problem.message for problem in problems)
    assert not [p for p in problems if "latency" in p.message or "bandwidth" in p.message]

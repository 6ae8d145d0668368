import pytest

from gematlas.atlas_data.study.traffic import Traffic
from gematlas.atlas_data.traces import open_trace
from gematlas.engine.simulator.running import Log
from gematlas.engine.simulator.study import exported
from gematlas.engine.simulator.study.exported import Sectors, count_sectors
from gematlas.engine.simulator.study.statistics import simulated_traffic
from tests.support.operator_traces import counted_copy, write_trace


def log(l1, l2_reads, l2_writes=0, merged=0):
    lines = [f"\tTotal_core_cache_stats_breakdown[GLOBAL_ACC_R][{name}] = {n}" for name, n in l1.items()]
    lines += [
        "\tTotal_core_cache_stats_breakdown[GLOBAL_ACC_W][HIT] = 999",
        f"\tL2_cache_stats_breakdown[GLOBAL_ACC_R][TOTAL_ACCESS] = {l2_reads}",
        f"\tL2_cache_stats_breakdown[GLOBAL_ACC_W][TOTAL_ACCESS] = {l2_writes}",
        f"gematlas_l2_merged = {merged}",
        "total dram reads = 10",
    ]
    return Log("\n".join(lines))


@pytest.mark.parametrize(
    "pending", [{"MSHR_HIT": 5}, {"HIT_RESERVED": 5}, {"MSHR_HIT": 5, "HIT_RESERVED": 5}], ids=str
)
def test_a_pending_fill_is_one_hit_a_bypass_is_a_miss_and_a_merged_read_is_none(pending):
    output = log({"HIT": 20, "TOTAL_ACCESS": 60, **pending}, l2_reads=75, merged=15)
    assert simulated_traffic(output, Sectors(100, 100, 0, 0, 10)) == Traffic(320, 25, 75, 60)


@pytest.mark.parametrize(("reads", "writes"), [(70, 8), (40, 38), (50, 28)])
def test_atomics_are_no_l2_reads_however_the_simulator_counts_them(reads, writes):
    recorded = Sectors(total=78, loads=40, stores=8, atomics=30, compulsory=10)
    assert simulated_traffic(log({}, reads, writes), recorded).l2_read_sectors == 40


def test_an_output_without_statistics_has_no_traffic():
    assert simulated_traffic(Log("gpu_sim_cycle = 5"), Sectors(1, 1, 0, 0, 1)) is None


def test_sectors_are_counted_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(exported, "_BATCH_REQUESTS", 6)
    with open_trace(write_trace(tmp_path / "trace.h5", counted_copy(blocks=5))) as trace:
        assert count_sectors(trace.kernels[0]) == Sectors(80, 40, 40, 0, 80)

"""Reads a kernel's traffic from the simulator's output, as Nsight Compute defines it."""

from gematlas.atlas_data.study.traffic import Traffic
from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.simulator.running import Log
from gematlas.engine.simulator.study.exported import Sectors

_L1, _L2 = "Total_core_cache_stats_breakdown", "L2_cache_stats_breakdown"


def simulated_traffic(log: Log, recorded: Sectors) -> Traffic | None:
    """Takes the output of a run of one kernel. The result is None if it holds no statistics."""
    if not (dram_reads := log.each_kernel("^total dram reads = ")):
        return None

    def reads(cache: str, status: str) -> int:
        return sum(log.each_kernel(rf"{cache}\[(?:GLOBAL|LOCAL)_ACC_R\]\[{status}\] = "))

    # A load that joins a pending fill is an MSHR_HIT in the stock L1, and a HIT_RESERVED in the plug-in's.
    hits = reads(_L1, "HIT") + max(reads(_L1, "HIT_RESERVED"), reads(_L1, "MSHR_HIT"))
    # The simulator's L1 does not see the loads that bypass it, which the card counts as misses.
    lookups = max(reads(_L1, "TOTAL_ACCESS"), recorded.loads, hits)
    # The card's L2 reads include no atomics. In the simulator, an atomic that is not a write is a read.
    writes = sum(log.each_kernel(rf"{_L2}\[GLOBAL_ACC_W\]\[TOTAL_ACCESS\] = "))
    atomic_reads = max(recorded.atomics - max(writes - recorded.stores, 0), 0)
    # Nor do they include the reads that a GPC merged, which the plug-in counts.
    l2_reads = reads(_L2, "TOTAL_ACCESS") - atomic_reads - sum(log.each_kernel("^gematlas_l2_merged = "))
    # Every export makes a DRAM burst one sector.
    return Traffic(dram_reads[-1] * SECTOR, hits, lookups - hits, max(l2_reads, 0))

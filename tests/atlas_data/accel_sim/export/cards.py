"""Atlases with the geometries that exports must cope with."""

from gematlas.atlas_data.util.units import KIB, MIB
from tests.support.atlases import atlas_of

LATENCIES = {
    "shared.latency": 23.0,
    "l1.latency": 31.0,
    "l2.latency.near": 240.0,
    "l2.latency.copy": 280.0,
    "l2.latency.far": 450.0,
    "dram.latency.near": 540.0,
    "dram.latency.far": 780.0,
}
EIGHTY_SLICES = {
    **LATENCIES,
    "topology.sms": 132,
    "topology.gpcs": 8,
    "l2.partitions": 2,
    "l2.partition_mask": 0xB3000,
    "l2.fbps": 10,
    "l2.slices": 80,
    "l2.sets": 320,
    "l2.ways": 16,
    "l2.fill_bytes": 64,
    "l2.policy": "LRU",
    "l1.slices": 4,
    "l1.sets": 128,
    "l1.ways": 4,
    "l1.policy": "segmented LRU",
    "const.l1.sets": 8,
    "const.l1.ways": 4,
    "const.l1.line_bytes": 64,
    "const.l1.policy": "tree-PLRU",
    "const.gcc.bytes": 128 * KIB,
}

ATLASES = {
    "80 slices": atlas_of(EIGHTY_SLICES),
    "94 slices": atlas_of(
        {**EIGHTY_SLICES, "l2.slices": 94, "l2.fbps": 12, "l1.unified_bytes": 249 * KIB},
        l2_bytes=60 * MIB,
        memory_bus_bits=6016,
        memory_clock_mhz=3201,
    ),
    "40 slices": atlas_of(
        {**LATENCIES, "l2.slices": 40, "l2.sets": 512, "l2.ways": 16}
        | {"l1.slices": 4, "l1.sets": 64, "l1.ways": 6},
        compute_capability=(8, 0),
        sms=108,
        l2_bytes=40 * MIB,
        sm_clock_mhz=1410,
        memory_clock_mhz=1593,
        shared_bytes_per_sm=164 * KIB,
        shared_bytes_per_block=163 * KIB,
    ),
    "36 slices": atlas_of(
        {"l2.slices": 36, "l2.partitions": 1, "l2.latency.near": 230.0, "dram.latency.near": 560.0},
        compute_capability=(8, 9),
        sms=128,
        l2_bytes=72 * MIB,
        memory_bus_bits=384,
        sm_clock_mhz=2520,
        memory_clock_mhz=10501,
        shared_bytes_per_sm=100 * KIB,
        shared_bytes_per_block=99 * KIB,
        threads_per_sm=1536,
        blocks_per_sm=24,
    ),
    "32 slices": atlas_of({"l2.slices": 32, "l2.policy": "FIFO"}, sms=16, l2_bytes=4 * MIB),
    "odd and tiny": atlas_of(
        {"l2.slices": 7, "l2.sets": 3, "l2.ways": 5, "l1.latency": 1.0, "shared.latency": 1.0}
        | {"l1.slices": 3, "l1.sets": 4, "l1.ways": 2},
        sms=4,
    ),
    "nothing probed": atlas_of(sms=8),
}

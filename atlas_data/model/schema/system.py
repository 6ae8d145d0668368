"""Latencies, bandwidths, links, TLBs and the curves of both against footprint."""

from gematlas.atlas_data.model.schema.domains import CURVE, FOOTPRINTS, MAX_VIRTUAL_BYTES, TIMING, real, whole
from gematlas.atlas_data.model.schema.keys import Family, Group, Section

_latency = Section("latency", Group.LATENCY)
TIMING_OVERHEAD = _latency.key(
    "timing.overhead",
    TIMING,
    "cycles",
    "Timing overhead",
    "The cost of timing one access, which is subtracted from every latency.",
)
SHARED_LATENCY = _latency.key(
    "shared.latency", TIMING, "cycles", "Shared memory latency", "The time of one load from shared memory."
)
SHARED_LATENCY_CHAINED = _latency.key(
    "shared.latency.chained",
    TIMING,
    "cycles",
    "Shared memory latency in a pointer chase",
    "The time that each dependent load from shared memory adds.",
)
L1_LATENCY = _latency.key(
    "l1.latency", TIMING, "cycles", "L1 hit latency", "The time of one load that hits in L1."
)
L1_LATENCY_CHAINED = _latency.key(
    "l1.latency.chained",
    TIMING,
    "cycles",
    "L1 latency in a pointer chase",
    "The time that each dependent L1 hit adds.",
)
L1_MISS_LATENCY = _latency.key(
    "l1.miss_latency",
    TIMING,
    "cycles",
    "L1 miss latency",
    "The time of a load that misses L1 and hits in the nearest quarter of L2.",
)
L2_LATENCY_NEAR = _latency.key(
    "l2.latency.near",
    TIMING,
    "cycles",
    "L2 near hit latency",
    "The mean time of a hit on a line whose home is in the SM's own partition.",
)
L2_LATENCY_COPY = _latency.key(
    "l2.latency.copy",
    TIMING,
    "cycles",
    "L2 copy hit latency",
    "The mean time of a hit on the local copy of a far line.",
)
L2_LATENCY_FAR = _latency.key(
    "l2.latency.far",
    TIMING,
    "cycles",
    "L2 far hit latency",
    "The mean time of a hit in another partition, when there is no local copy.",
)
DRAM_LATENCY_NEAR = _latency.key(
    "dram.latency.near",
    TIMING,
    "cycles",
    "DRAM near latency",
    "The mean time of an L2 miss in the SM's own partition.",
)
DRAM_LATENCY_FAR = _latency.key(
    "dram.latency.far",
    TIMING,
    "cycles",
    "DRAM far latency",
    "The mean time of an L2 miss in another partition.",
)

_bandwidth = Section("bandwidth", Group.BANDWIDTH)
SHARED_READ_BANDWIDTH = _bandwidth.key(
    "shared.bandwidth.read",
    TIMING,
    "B/cycle/SM",
    "Shared memory read bandwidth",
    "The rate of one SM's loads from shared memory, without bank conflicts.",
)
SHARED_WRITE_BANDWIDTH = _bandwidth.key(
    "shared.bandwidth.write",
    TIMING,
    "B/cycle/SM",
    "Shared memory write bandwidth",
    "The rate of one SM's stores to shared memory, without bank conflicts.",
)
L1_READ_BANDWIDTH = _bandwidth.key(
    "l1.bandwidth.read",
    TIMING,
    "B/cycle/SM",
    "L1 read bandwidth",
    "The rate of one SM's loads that hit in L1.",
)
L1_WRITE_BANDWIDTH = _bandwidth.key(
    "l1.bandwidth.write",
    TIMING,
    "B/cycle/SM",
    "L1 write bandwidth",
    "The rate of one SM's stores, which are written through to L2.",
)
L2_READ_BANDWIDTH = _bandwidth.key(
    "l2.bandwidth.read", TIMING, "GB/s", "L2 read bandwidth", "The rate of all SMs' loads that hit in L2."
)
L2_WRITE_BANDWIDTH = _bandwidth.key(
    "l2.bandwidth.write",
    TIMING,
    "GB/s",
    "L2 write bandwidth",
    "The rate of all SMs' stores to data that fit in L2.",
)
DRAM_READ_BANDWIDTH = _bandwidth.key(
    "dram.bandwidth.read",
    TIMING,
    "GB/s",
    "DRAM read bandwidth",
    "The rate of all SMs' loads over many times the size of L2.",
)
DRAM_WRITE_BANDWIDTH = _bandwidth.key(
    "dram.bandwidth.write",
    TIMING,
    "GB/s",
    "DRAM write bandwidth",
    "The rate of all SMs' stores over many times the size of L2.",
)

_links = Section("links", Group.BANDWIDTH)
LINK_SM_BANDWIDTH = _links.key(
    "link.sm.bandwidth", TIMING, "GB/s", "L2 bandwidth of one SM", "The rate at which one SM reads L2."
)
LINK_GPC_BANDWIDTH = _links.key(
    "link.gpc.bandwidth",
    TIMING,
    "GB/s",
    "L2 bandwidth of one GPC",
    "The rate at which the SMs of one GPC read L2.",
)
LINK_SLICE_BANDWIDTH = _links.key(
    "link.slice.bandwidth",
    TIMING,
    "GB/s",
    "Bandwidth of one L2 slice",
    "The rate at which one slice serves near SMs.",
)
LINK_PARTITION_BANDWIDTH = _links.key(
    "link.partition.bandwidth",
    TIMING,
    "GB/s",
    "Bandwidth between partitions",
    "The rate of first reads of far lines, in one direction.",
)
SM_TO_SM_LATENCY = Section("links", Group.LATENCY).key(
    "link.sm_to_sm.latency",
    TIMING,
    "cycles",
    "SM-to-SM latency",
    "The time of a load from the shared memory of another SM in the cluster.",
)
SM_READ_RATE = _links.map(
    "sm_read_rate", CURVE, "sm", "GB/s", "L2 bandwidth by SM", "The rate at which each SM reads L2."
)
GPC_READ_RATE = _links.map(
    "gpc_read_rate", CURVE, "gpc", "GB/s", "L2 bandwidth by GPC", "The rate at which each GPC reads L2."
)
SLICE_READ_RATE = _links.map(
    "slice_read_rate",
    CURVE,
    "slice",
    "GB/s",
    "L2 bandwidth by slice",
    "The rate at which each slice serves hits.",
)

_tlb = Section("tlb", Group.TLB)
_NUMBER = "[0-9]+"
_RANGE = whole(1, MAX_VIRTUAL_BYTES)
TLB_LEVELS = _tlb.key(
    "tlb.levels",
    whole(0, 16),
    "",
    "TLB levels",
    "The number of steps in translation time as the range of addresses grows.",
)
TLB_ENTRIES = _tlb.family(
    "tlb.l{level}.entries",
    whole(1, 1 << 24),
    "",
    "L{level} TLB entries",
    "The number of translations that this TLB holds.",
    level=_NUMBER,
)
TLB_ENTRY_BYTES = _tlb.family(
    "tlb.l{level}.entry_bytes",
    _RANGE,
    "B",
    "L{level} TLB entry size",
    "The range of addresses that one entry translates.",
    level=_NUMBER,
)
TLB_REACH = _tlb.family(
    "tlb.l{level}.reach",
    _RANGE,
    "B",
    "L{level} TLB reach",
    "The range of addresses that all entries translate together.",
    level=_NUMBER,
)
TLB_MISS_CYCLES = _tlb.family(
    "tlb.l{level}.miss_cycles",
    TIMING,
    "cycles",
    "L{level} TLB miss penalty",
    "The time that a miss in this TLB adds to a load.",
    level=_NUMBER,
)
TLB_FOOTPRINTS = _tlb.map(
    "tlb_footprints", FOOTPRINTS, "tlb_footprint", "B", "Virtual ranges", "Virtual range"
)
TLB_CURVE = _tlb.map(
    "tlb_latency", CURVE, "tlb_footprint", "cycles", "Translation time curve", "Translation time"
)

_footprint = Section("footprint", Group.CURVES)
SM_FOOTPRINTS = _footprint.map(
    "footprints", FOOTPRINTS, "footprint", "B", "Footprints of one SM", "Footprint"
)
LATENCY_CURVE = _footprint.map(
    "latency", CURVE, "footprint", "cycles", "Latency curve", "Load latency, one SM"
)
SM_BANDWIDTH_CURVE = _footprint.map(
    "sm_bandwidth", CURVE, "footprint", "B/cycle", "Bandwidth curve of one SM", "Read bandwidth, one SM"
)
CARD_FOOTPRINTS = _footprint.map(
    "card_footprints", FOOTPRINTS, "card_footprint", "B", "Footprints of all SMs", "Footprint"
)
CARD_BANDWIDTH_CURVE = _footprint.map(
    "card_bandwidth",
    CURVE,
    "card_footprint",
    "GB/s",
    "Bandwidth curve of all SMs",
    "Read bandwidth, all SMs past L1",
)


def _knees(probe: str, curve: str, label: str, /, **parts: dict[str, str] | str) -> Family[float]:
    meaning = "The largest footprint at which the curve still holds this level."
    section = Section(probe, Group.CURVES)
    return section.family(f"knee.{curve}.{{level}}", real(0, MAX_VIRTUAL_BYTES), "B", label, meaning, **parts)


LATENCY_KNEE = _knees(
    "footprint",
    "latency",
    "Footprint at {level} latency",
    level={"l1": "L1", "l2": "near L2", "far_l2": "far L2"},
)
SM_BANDWIDTH_KNEE = _knees(
    "footprint", "sm_bandwidth", "Footprint at {level} bandwidth, one SM", level={"l1": "L1", "l2": "L2"}
)
CARD_BANDWIDTH_KNEE = _knees(
    "footprint", "card_bandwidth", "Footprint at {level} bandwidth, all SMs", level={"l2": "L2"}
)
TLB_KNEE = _knees(
    "tlb",
    "tlb_latency",
    "Footprint within the {level} TLB",
    level={f"l{number}": f"L{number}" for number in range(1, 17)},
)
INSTRUCTION_KNEE = _knees(
    "icache",
    "instructions",
    "Code footprint within {level}",
    level={"l1": "the instruction L1", "gcc": "the GCC"},
)
KNEE = _knees("", "{curve}", "Knee {level} of the curve {curve}", curve="[^.]+", level=".+")
"""The knee of any curve, including one that an extension adds. The families above take precedence."""

"""How SMs and L2 slices are grouped."""

from gematlas.atlas_data.model.schema.domains import (
    MAX_MAGNITUDE,
    MAX_MAP_ELEMENTS,
    MAX_MASK,
    MAX_UNITS,
    labels,
    reals,
    whole,
    wholes,
)
from gematlas.atlas_data.model.schema.keys import Group, Section

_COUNT = whole(1, MAX_UNITS)
_PER_UNIT = wholes(-1, MAX_UNITS, MAX_UNITS)
_LABELS = labels(MAX_UNITS)
_LATENCIES = reals(MAX_UNITS, MAX_UNITS, low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)

_topology = Section("topology", Group.TOPOLOGY)
SMS = _topology.key("topology.sms", _COUNT, "", "SMs", "The number of streaming multiprocessors.")
GPCS = _topology.key("topology.gpcs", _COUNT, "", "GPCs", "The number of graphics processing clusters.")
GPC_SIZES = _topology.key(
    "topology.gpc_sizes", _PER_UNIT, "SMs", "SMs per GPC", "The number of SMs in each GPC."
)
TPCS = _topology.key("topology.tpcs", _COUNT, "", "TPCs", "The number of SM pairs.")
GPC_PARTITIONS = _topology.key(
    "topology.gpc_partitions",
    _PER_UNIT,
    "",
    "Partition of each GPC",
    "The L2 partition that each GPC is wired to.",
)
L2_PARTITIONS = _topology.key(
    "l2.partitions",
    whole(1, 16),
    "",
    "L2 partitions",
    "The number of parts into which L2 and the SMs are divided.",
)
SM_GPC = _topology.map("sm_gpc", _LABELS, "sm", "", "GPC map", "The GPC of each SM.")
SM_TPC = _topology.map("sm_tpc", _LABELS, "sm", "", "TPC map", "The TPC of each SM.")
SM_PARTITION = _topology.map(
    "sm_partition", _LABELS, "sm", "", "SM partition map", "The partition of each SM."
)

_slices = Section("slices", Group.L2_SLICES)
L2_SLICES = _slices.key("l2.slices", _COUNT, "", "L2 slices", "The number of independent banks of L2.")
L2_FBPS = _slices.key("l2.fbps", _COUNT, "", "FBPs", "The number of frame buffer partitions.")
L2_FBP_SIZES = _slices.key(
    "l2.fbp_sizes", _PER_UNIT, "slices", "Slices per FBP", "The number of slices in each FBP."
)
L2_LOOKALIKE_SLICES = _slices.key(
    "l2.lookalike_slices",
    whole(),
    "",
    "Slices with similar latency",
    "The number of slices that can be told from another only by contention.",
)
L2_PARTITION_MASK = _slices.key(
    "l2.partition_mask",
    whole(0, MAX_MASK),
    "mask",
    "Partition mask",
    "The address bits within a page whose XOR selects a line's home partition.",
)
L2_MIRROR_FBPS = _slices.key(
    "l2.mirror_fbps",
    _PER_UNIT,
    "",
    "Mirror FBPs",
    "For each FBP, the FBP of the other partition that holds copies of its lines.",
)
SLICE_CLASS = _slices.map(
    "slice_class",
    _LABELS,
    "slice",
    "",
    "Latency classes",
    "The latency class of each slice. Slices of one class have similar latencies.",
)
SLICE_FBP = _slices.map("slice_fbp", _LABELS, "slice", "", "FBP map", "The FBP of each slice; -1 is unknown.")
SLICE_PARTITION = _slices.map(
    "slice_partition", _LABELS, "slice", "", "Slice partition map", "The partition of each slice."
)
FBP_MIRROR = _slices.map(
    "fbp_mirror", _LABELS, "fbp", "", "Mirror map", "The FBP that holds each FBP's copies; -1 is none."
)
SLICE_LATENCY = _slices.map(
    "slice_latency",
    _LATENCIES,
    "sm × slice",
    "cycles",
    "Atomic latency matrix",
    "The time of an atomic that hits, with the timing overhead.",
)
LOAD_LATENCY = _slices.map(
    "load_latency",
    _LATENCIES,
    "sm × slice",
    "cycles",
    "Load latency matrix",
    "The time of a load that hits, with the timing overhead.",
)
LINE_SLICE = _slices.map(
    "line_slice",
    labels(MAX_MAP_ELEMENTS),
    "line",
    "",
    "Slice map of one page",
    "The slice of each line in the buffer's first page; -1 is unknown.",
)

"""The L1 data cache."""

from gematlas.atlas_data.model.schema.caches import BLOCK_SIZE, SET_COUNT, WAY_COUNT, CacheKeys, policy_keys
from gematlas.atlas_data.model.schema.domains import CURVE, FLAG, MAX_MASK, PERCENT, TEXT, real, whole, wholes
from gematlas.atlas_data.model.schema.keys import Group, Section
from gematlas.atlas_data.model.schema.system import L1_LATENCY
from gematlas.atlas_data.util.units import MIB

_SIZE = whole(0, 16 * MIB)
_SIZES = wholes(0, 16 * MIB, 64)
_MASKS = wholes(0, MAX_MASK, 12)

_index = Section("l1_index", Group.L1)
L1_SLICES = _index.key(
    "l1.slices",
    whole(1, 16),
    "",
    "L1 slices",
    "The number of parts of L1 that run out of data lines independently.",
)
L1_SETS = _index.key("l1.sets", SET_COUNT, "", "L1 sets per slice", "The number of sets in one slice.")
L1_WAYS = _index.key("l1.ways", WAY_COUNT, "", "L1 associativity", "The number of lines that one set holds.")
L1_LINE_BYTES = _index.key("l1.line_bytes", BLOCK_SIZE, "B", "L1 line size", "The block that takes one way.")
L1_SECTOR_BYTES = _index.key(
    "l1.sector_bytes", BLOCK_SIZE, "B", "L1 sector size", "The bytes that one miss fetches."
)
L1_INDEX_BITS = _index.key(
    "l1.index_bits",
    whole(0, 63),
    "bit",
    "Address bits of the L1 index",
    "The number of low virtual address bits for which the XOR index is known.",
)
L1_SET_MASKS = _index.map(
    "set_masks",
    _MASKS,
    "bit",
    "mask",
    "L1 set masks",
    "Bit i of the set is the parity of the virtual address under mask i.",
)
L1_SLICE_MASKS = _index.map(
    "slice_masks",
    _MASKS,
    "bit",
    "mask",
    "L1 slice masks",
    "Bit i of the slice is the parity of the virtual address under mask i.",
)

_capacity = Section("l1_capacity", Group.L1)
L1_DEFAULT_BYTES = _capacity.key(
    "l1.default_bytes", _SIZE, "B", "L1 size", "The data capacity for a kernel that uses no shared memory."
)
L1_CARVE_OUTS = _capacity.key(
    "l1.carve_outs",
    _SIZES,
    "B",
    "Shared memory carve-outs",
    "The sizes of shared memory at which L1's capacity changes.",
)
L1_DATA_BYTES = _capacity.key(
    "l1.data_bytes",
    _SIZES,
    "B",
    "L1 size at each carve-out",
    "The largest working set that stays in L1 at each carve-out.",
)
L1_TAG_BYTES = _capacity.key(
    "l1.tag_bytes",
    _SIZE,
    "B",
    "L1 tag capacity",
    "The data that the tags could address: slices × sets × ways × line size.",
)
L1_UNIFIED_BYTES = _capacity.key(
    "l1.unified_bytes",
    _SIZE,
    "B",
    "L1 plus shared memory",
    "The sum of data capacity and carve-out, if it is the same at every carve-out.",
)
L1_VICTIMS_OTHER_SET = _capacity.key(
    "l1.victims.other_set",
    PERCENT,
    "%",
    "L1 victims from another set",
    "How often a line for an empty set of a full slice evicts a line of another set.",
)
L1_VICTIMS_OLDEST_WAY = _capacity.key(
    "l1.victims.oldest_way",
    PERCENT,
    "%",
    "L1 victims that were oldest",
    "The share of victims from another set that were the oldest line of that set.",
)
L1_VICTIMS_FAVOUR_EARLY = _capacity.key(
    "l1.victims.favour_early",
    FLAG,
    "",
    "L1 evicts from early sets",
    "Whether the sets that were filled first lose more lines than those filled last.",
)
L1_VICTIMS_EARLY_TO_LATE = _capacity.key(
    "l1.victims.early_to_late",
    real(),
    "",
    "Ratio of early to late L1 victims",
    "Victims in the sets filled first, divided by those in the sets filled last. Only older atlases have it.",
)
L1_VICTIM_SETS = _capacity.map(
    "victim_sets",
    CURVE,
    "set, in the order filled",
    "evictions",
    "L1 victims by set",
    "The number of victims in each set.",
)

_operators = Section("l1_operators", Group.L1)
L1_OPERATORS = _operators.family(
    "l1.operators.{effect}",
    TEXT,
    "",
    "Operations that {effect}",
    "The PTX operations that {effect}.",
    effect={
        "allocate": "allocate in L1",
        "invalidate": "invalidate their L1 line",
        "clear": "invalidate all of L1",
        "evict_first": "make their L1 line the next victim",
        "evict_last": "protect their L1 line",
    },
)
L1_COHERENT = _operators.key(
    "l1.coherent",
    FLAG,
    "",
    "L1 is coherent",
    "Whether a plain load eventually sees another SM's write to a line that is in L1.",
)
L1_WRITE_VISIBLE_AFTER = _operators.key(
    "l1.write_visible_after",
    TEXT,
    "",
    "What reveals another SM's write",
    "The operations after which a plain load sees another SM's write to a line that was in L1.",
)
L1_OPERATOR_CODES = _operators.map(
    "codes",
    wholes(0, 255, 256),
    "operation",
    "",
    "Operation codes",
    "The number of each operation in a device program.",
)
L1_OPERATOR_EFFECTS = _operators.map(
    "effects",
    wholes(0, 255, 256),
    "operation",
    "",
    "Operation effects",
    "Sums of 1 (fills), 2 (keeps), 4 (drops), 8 (clears L1), 16 (evicted first) and 32 (evicted last).",
)

L1_CACHE = CacheKeys(
    name="l1",
    label="L1",
    bytes=L1_DEFAULT_BYTES,
    line_bytes=L1_LINE_BYTES,
    sets=L1_SETS,
    ways=L1_WAYS,
    latency=L1_LATENCY,
    search=policy_keys(Section("l1_policy", Group.L1), "l1", "L1"),
    slices=L1_SLICES,
    sector_bytes=L1_SECTOR_BYTES,
)
L1_POLICY = L1_CACHE.policy

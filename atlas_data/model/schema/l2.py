"""L2's geometry, its slice hash and its set index."""

from gematlas.atlas_data.model.schema.caches import BLOCK_SIZE, SET_COUNT, WAY_COUNT
from gematlas.atlas_data.model.schema.domains import (
    MAX_MAP_ELEMENTS,
    MAX_MASK,
    MAX_MEMORY_BYTES,
    MAX_PAGES,
    MAX_SETS,
    PERCENT,
    TEXT,
    labels,
    texts,
    whole,
    wholes,
)
from gematlas.atlas_data.model.schema.keys import Group, Section
from gematlas.atlas_data.util.units import GIB, LINE, PAGE

_MASKS = wholes(0, MAX_MASK, 12)
_MASK_PAIRS = wholes(0, MAX_MASK, 12, 2)
_WEIGHTS = wholes(-MAX_SETS, MAX_SETS, MAX_SETS)
_PER_PAGE = wholes(-1, MAX_MASK, MAX_PAGES)
_ONE_ALLOCATION = "It holds for the probed allocation only; -1 is unknown."

_hash = Section("slice_hash", Group.L2_SLICES)
L2_SLICE_HASH = _hash.key(
    "l2.slice_hash", TEXT, "", "Slice hash", "The function that maps a physical address to its home slice."
)
L2_HASH_PERIOD = _hash.key(
    "l2.slice_hash.period",
    whole(),
    "windows",
    "Slice hash period",
    "The modulus of the hash: the number of windows after which its rotation repeats.",
)
L2_HASH_WINDOW = _hash.key(
    "l2.slice_hash.window",
    whole(),
    "B",
    "Slice hash window",
    "The block of addresses that advances the rotation by one step.",
)
L2_HASH_MASKS = _hash.key(
    "l2.slice_hash.masks",
    wholes(0, MAX_MASK, 16),
    "mask",
    "Slice hash XOR masks",
    "The low physical address bits in each XOR of r, x and y. The hash's equations add the higher bits.",
)
L2_HASH_ENTRIES = _hash.key(
    "l2.slice_hash.entries",
    whole(),
    "",
    "Slice hash table size",
    "The number of entries in the hash's tables.",
)
L2_HASH_ADDRESS_BITS = _hash.key(
    "l2.slice_hash.address_bits",
    whole(0, 63),
    "bit",
    "Low address bits of the slice hash",
    "The number of address bits that the XOR masks cover. The set index probe finds the higher ones.",
)
HASH_TABLE = _hash.map(
    "table",
    labels(MAX_SETS, MAX_SETS),
    "r × position",
    "slice",
    "Slice table",
    "The slice for each row and position.",
)
HASH_ROTATION = _hash.map(
    "rotation",
    _WEIGHTS,
    "quantity",
    "",
    "Rotation",
    "The shift that gives the window w, and the weight of w.",
)
HASH_ROW_MASKS = _hash.map(
    "row_masks", _MASKS, "bit", "", "Row masks", "The address bits XORed into each bit of r."
)
HASH_TERM_MASKS = _hash.map(
    "term_masks", _MASKS, "term", "", "Term masks", "The address bits XORed into each term x."
)
HASH_WEIGHTS = _hash.map(
    "weights", _WEIGHTS, "term", "", "Term weights", "What each term x adds to the position."
)
HASH_SHIFT_MASKS = _hash.map(
    "shift_masks", _MASKS, "bit", "", "Shift masks", "The address bits XORed into each bit of y."
)
HASH_SHIFTS = _hash.map("shifts", _WEIGHTS, "y", "", "Shifts", "What each value of y adds to the position.")
HASH_PAGE_KEY = _hash.map(
    "page_key",
    _PER_PAGE,
    "page",
    "mask",
    "Page keys",
    f"What is XORed into the offsets of each page. {_ONE_ALLOCATION}",
)
HASH_PAGE_PHASE = _hash.map(
    "page_phase",
    _PER_PAGE,
    "page",
    "windows",
    "Page phases",
    f"The value of w at the start of each page. {_ONE_ALLOCATION}",
)
HASH_PAGE_FRAME = _hash.map(
    "page_frame",
    _PER_PAGE,
    "page",
    "pages",
    "Page frames",
    f"The low bits of each physical page number. {_ONE_ALLOCATION}",
)
HASH_LINE_SLICE = _hash.map(
    "line_slice",
    labels(MAX_MAP_ELEMENTS),
    "line",
    "slice",
    "Measured slice map",
    f"The measured slice of the buffer's first lines. {_ONE_ALLOCATION}",
)

_geometry = Section("geometry", Group.L2_SETS)
L2_WAYS = _geometry.key(
    "l2.ways", WAY_COUNT, "ways", "L2 associativity", "The number of lines that one set holds."
)
L2_LINE_BYTES = _geometry.key(
    "l2.line_bytes",
    BLOCK_SIZE,
    "B",
    "L2 line size",
    "The block that takes one way and is evicted as a whole.",
)
L2_FILL_BYTES = _geometry.key(
    "l2.fill_bytes", BLOCK_SIZE, "B", "L2 fill size", "The bytes that one miss fetches from DRAM."
)
L2_SECTOR_BYTES = _geometry.key(
    "l2.sector_bytes",
    BLOCK_SIZE,
    "B",
    "L2 sector size",
    "The smallest part of a line that can be valid on its own.",
)

_sets = Section("sets", Group.L2_SETS)
L2_SETS = _sets.key("l2.sets", SET_COUNT, "sets", "L2 sets per slice", "The number of sets in one slice.")
L2_BYTES = _sets.key("l2.bytes", whole(0, GIB), "B", "L2 size", "Slices × sets × ways × line size.")
SETS_LINE = _sets.map(
    "line",
    wholes(0, MAX_PAGES * PAGE // LINE, MAX_MAP_ELEMENTS),
    "line",
    "128 B",
    "Mapped lines",
    "The offset of each mapped line in the probed buffer.",
)
SETS_LINE_SLICE = _sets.map(
    "line_slice",
    labels(MAX_MAP_ELEMENTS),
    "line",
    "slice",
    "Slices of the mapped lines",
    f"The slice of each mapped line. {_ONE_ALLOCATION}",
)
SETS_LINE_SET = _sets.map(
    "line_set",
    wholes(-1, MAX_SETS - 1, MAX_MAP_ELEMENTS),
    "line",
    "set",
    "Measured set map",
    f"The set of each mapped line, numbered in order of appearance. {_ONE_ALLOCATION}",
)
SETS_PAGE_KEY = _sets.map(
    "page_key",
    _PER_PAGE,
    "page",
    "mask",
    "Page keys of the set map",
    f"The slice hash's key for each page. {_ONE_ALLOCATION}",
)
SETS_PAGE_PHASE = _sets.map(
    "page_phase",
    _PER_PAGE,
    "page",
    "windows",
    "Page phases of the set map",
    f"The slice hash's phase for each page. {_ONE_ALLOCATION}",
)

_index = Section("set_index", Group.L2_SETS)
L2_SET_INDEX = _index.key(
    "l2.set_index",
    TEXT,
    "",
    "L2 set index",
    "The function that maps a physical address to its set within a slice.",
)
L2_INDEX_CONFLICTS = _index.key(
    "l2.set_index.conflicts",
    PERCENT,
    "%",
    "Predicted conflicts confirmed",
    "The share of tests in which a full set of predicted conflicts evicts the target.",
)
L2_INDEX_NON_CONFLICTS = _index.key(
    "l2.set_index.non_conflicts",
    PERCENT,
    "%",
    "Predicted non-conflicts confirmed",
    "The share of tests in which lines predicted to be in other sets do not evict the target.",
)
L2_INDEX_SPAN = _index.key(
    "l2.set_index.span",
    whole(),
    "B",
    "Memory covered by the set index",
    "The contiguous physical memory over which the set index was fitted and tested.",
)
L2_INDEX_SET_MAP = _index.key(
    "l2.set_index.set_map",
    PERCENT,
    "%",
    "Set map predicted",
    "The share of the measured set map, from another allocation, that the set index predicts.",
)
L2_INDEX_XORS = _index.key(
    "l2.set_index.xors",
    texts(),
    "",
    "Partial L2 set index",
    "The XOR equations that hold when the whole set index was not found.",
)
INDEX_SET_MASKS = _index.map(
    "set_masks",
    _MASK_PAIRS,
    "bit × source",
    "mask",
    "Set masks",
    "The bits of q, and of the address a, XORed into each bit of s.",
)
INDEX_DIGIT_MASKS = _index.map(
    "digit_masks",
    _MASK_PAIRS,
    "bit × source",
    "mask",
    "Digit masks",
    "The bits of q, and of the address a, XORed into each bit of z.",
)
INDEX_DIGIT = _index.map(
    "digit",
    wholes(0, MAX_SETS, 3),
    "quantity",
    "",
    "Digit",
    "The modulus, the shift of q, and the inverted bits of z.",
)
INDEX_LOCAL_MASKS = _index.map(
    "local_masks", _MASKS, "bit", "mask", "Local address masks", "The address bits XORed into each bit of c."
)
INDEX_LOCAL = _index.map(
    "local",
    wholes(0, MAX_SETS, 3),
    "quantity",
    "",
    "Local address",
    "The shift, the divisor and the inverted bits of c that give the slice-local address q.",
)
INDEX_FRAME_KEYS = _index.map(
    "frame_keys",
    wholes(0, MAX_MASK, 42),
    "bit",
    "mask",
    "Frame keys",
    "What each bit of a physical page number XORs into the page's key.",
)
INDEX_FRAMES = _index.map(
    "frames",
    wholes(0, MAX_MEMORY_BYTES // PAGE, 5),
    "quantity",
    "",
    "Frames",
    "The key and phase of frame 0, the start and end of the known frames, and 1 if there are no others.",
)

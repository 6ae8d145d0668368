"""DRAM's banks, rows and refresh."""

from gematlas.atlas_data.model.schema.domains import (
    MAX_MAGNITUDE,
    MAX_MAP_ELEMENTS,
    MAX_MASK,
    MAX_MEMORY_BYTES,
    MAX_SETS,
    PERCENT,
    TEXT,
    labels,
    real,
    whole,
    wholes,
)
from gematlas.atlas_data.model.schema.keys import Group, Section
from gematlas.atlas_data.util.units import LINE, PAGE

_MASK_PAIRS = wholes(0, MAX_MASK, 12, 2)
_DURATION = real(1, MAX_MAGNITUDE)

_dram = Section("dram", Group.DRAM)
DRAM_BANKS = _dram.key(
    "dram.banks",
    whole(1, MAX_SETS),
    "banks",
    "DRAM banks per slice",
    "The number of DRAM banks behind one L2 slice. Each opens one row at a time.",
)
DRAM_ROW_BYTES = _dram.key(
    "dram.row_bytes", whole(LINE, PAGE), "B", "DRAM row size", "The data that one open row of a bank holds."
)
DRAM_ROW_CONFLICT = _dram.key(
    "dram.row_conflict",
    _DURATION,
    "cycles",
    "DRAM row conflict",
    "How much longer two simultaneous loads take if they need two rows of one bank.",
)
DRAM_BANK_FUNCTION = _dram.key(
    "dram.bank_function",
    TEXT,
    "",
    "DRAM bank function",
    "The function that maps a physical address to its bank behind a slice.",
)
DRAM_BANK_CONFLICTS = _dram.key(
    "dram.bank_function.conflicts",
    PERCENT,
    "%",
    "Predicted row conflicts confirmed",
    "The share of fresh pairs of lines, predicted to be in two rows of one bank, that are slow together.",
)
DRAM_BANK_NON_CONFLICTS = _dram.key(
    "dram.bank_function.non_conflicts",
    PERCENT,
    "%",
    "Predicted different banks confirmed",
    "The share of fresh pairs of lines, predicted to be in different banks, that are fast together.",
)
DRAM_REFRESH_PERIOD = _dram.key(
    "dram.refresh.period",
    _DURATION,
    "ns",
    "DRAM refresh period",
    "The time from one refresh of a bank to the next.",
)
DRAM_REFRESH_LENGTH = _dram.key(
    "dram.refresh.length",
    _DURATION,
    "ns",
    "DRAM refresh length",
    "The time for which a refresh keeps a bank from serving loads.",
)

DRAM_LINE = _dram.map(
    "line",
    wholes(0, MAX_MEMORY_BYTES // LINE, MAX_MAP_ELEMENTS),
    "line",
    "128 B",
    "Lines of the bank map",
    "The offset of each mapped line in the allocation that was probed.",
)
DRAM_LINE_FRAME = _dram.map(
    "line_frame",
    wholes(-1, MAX_MEMORY_BYTES // PAGE, MAX_MAP_ELEMENTS),
    "line",
    "page",
    "Frames of the bank map",
    "The physical page of each mapped line; -1 is unknown.",
)
DRAM_LINE_SLICE = _dram.map(
    "line_slice",
    labels(MAX_MAP_ELEMENTS),
    "line",
    "slice",
    "Slices of the bank map",
    "The slice of each mapped line.",
)
DRAM_LINE_BANK = _dram.map(
    "line_bank",
    wholes(-1, MAX_SETS - 1, MAX_MAP_ELEMENTS),
    "line",
    "bank",
    "Measured bank map",
    "The bank of each mapped line, numbered in order of discovery within its slice; -1 is unknown.",
)
DRAM_BANK_MASKS = _dram.map(
    "bank_masks",
    _MASK_PAIRS,
    "bit × source",
    "mask",
    "Bank masks",
    "The bits of q, and of the address a, XORed into each bit of the bank.",
)
DRAM_DIGIT_MASKS = _dram.map(
    "digit_masks",
    _MASK_PAIRS,
    "bit × source",
    "mask",
    "Bank digit masks",
    "The bits of q, and of the address a, XORed into each bit of z. They are used only with a modulus.",
)
DRAM_DIGIT = _dram.map(
    "digit",
    wholes(0, MAX_SETS, 3),
    "quantity",
    "",
    "Bank digit",
    "The modulus, the shift of q, and the inverted bits of z. The modulus is 1 for a power of two of banks.",
)
DRAM_LOCAL_MASKS = _dram.map(
    "local_masks",
    wholes(0, MAX_MASK, 12),
    "bit",
    "mask",
    "Local address masks of the bank function",
    "The address bits XORed into each bit of c.",
)
DRAM_LOCAL = _dram.map(
    "local",
    wholes(0, MAX_SETS, 3),
    "quantity",
    "",
    "Local address of the bank function",
    "The shift, the divisor and the inverted bits of c that give the slice-local address q.",
)
DRAM_FRAMES = _dram.map(
    "frames",
    wholes(0, MAX_MEMORY_BYTES // PAGE, 2),
    "quantity",
    "page",
    "Frames of the bank function",
    "The start and end of the physical pages for which the bank function is known.",
)
DRAM_ROW_SHIFT = _dram.map(
    "row_shift", wholes(0, 40, 1), "quantity", "bits", "Row shift", "The row is q without this many low bits."
)

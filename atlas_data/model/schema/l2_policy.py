"""What L2 evicts, and how its two partitions keep copies of each other's lines."""

from gematlas.atlas_data.model.schema.caches import CacheKeys, policy_keys
from gematlas.atlas_data.model.schema.domains import (
    FLAG,
    MAX_MAP_ELEMENTS,
    MAX_SETS,
    MAX_UNITS,
    MAX_WAYS,
    PERCENT,
    TEXT,
    TIMING,
    labels,
    real,
    whole,
    wholes,
)
from gematlas.atlas_data.model.schema.keys import Group, Section
from gematlas.atlas_data.model.schema.l2 import L2_BYTES, L2_LINE_BYTES, L2_SECTOR_BYTES, L2_SETS, L2_WAYS
from gematlas.atlas_data.model.schema.system import L2_LATENCY_NEAR
from gematlas.atlas_data.model.schema.topology import L2_SLICES
from gematlas.atlas_data.util.units import GIB

_SOME_WAYS = whole(0, MAX_WAYS)

_replacement = Section("replacement", Group.L2_REPLACEMENT)
L2_CACHE = CacheKeys(
    name="l2",
    label="L2",
    bytes=L2_BYTES,
    line_bytes=L2_LINE_BYTES,
    sets=L2_SETS,
    ways=L2_WAYS,
    latency=L2_LATENCY_NEAR,
    search=policy_keys(_replacement, "l2", "L2"),
    slices=L2_SLICES,
    sector_bytes=L2_SECTOR_BYTES,
)
L2_POLICY = L2_CACHE.policy
L2_OUTLIVES = _replacement.family(
    "l2.outlives.{access}",
    real(),
    "lines",
    "Lifetime of a line after {access}",
    "The number of new lines that a line survives after {access} brings it into a full set.",
    access={
        "load": "a load",
        "evict_first": "an evict-first load",
        "evict_last": "an evict-last load",
        "atomic": "an atomic",
        "store": "a store",
    },
)
L2_SET_ASIDE_BYTES = _replacement.key(
    "l2.set_aside.bytes",
    wholes(0, GIB, MAX_UNITS),
    "B",
    "Set-asides tried",
    "The sizes of the persisting part of L2 that were tried, as the driver granted them.",
)
L2_SET_ASIDE_WAYS = _replacement.key(
    "l2.set_aside.ways",
    wholes(-1, MAX_UNITS, MAX_UNITS),
    "ways",
    "Persisting ways at each set-aside",
    "The number of evict-last lines that a set protects at each set-aside.",
)
L2_EVICT_FIRST_OBEYED = _replacement.key(
    "l2.evict_first.obeyed",
    FLAG,
    "",
    "Evict-first is obeyed",
    "Whether a line loaded with the evict-first hint is the next victim.",
)
L2_EVICT_LAST_WAYS = _replacement.key(
    "l2.evict_last.ways",
    _SOME_WAYS,
    "ways",
    "Ways for evict-last lines",
    "The number of evict-last lines that a set protects at the default set-aside.",
)
L2_CLEAN_FIRST = _replacement.key(
    "l2.dirty.reprieve",
    FLAG,
    "",
    "Clean lines are evicted first",
    "Whether a miss skips dirty lines, while look-ups in a full set write back the next victim.",
)
L2_DIRTY_WAYS = _replacement.key(
    "l2.dirty.ways",
    _SOME_WAYS,
    "ways",
    "Dirty lines before early write-back",
    "When a set has more dirty lines than this, each look-up writes back the oldest.",
)

_coherence = Section("coherence", Group.L2_COHERENCE)
L2_COPY_SLICES = _coherence.key(
    "l2.copy.slices",
    real(),
    "slices",
    "Slices that hold one slice's copies",
    "The number of far slices over which the copies of one slice's lines spread.",
)
L2_COPY_IN_MIRROR_FBP = _coherence.key(
    "l2.copy.in_mirror_fbp",
    PERCENT,
    "%",
    "Copies in the mirror FBP",
    "The share of copies that lie in the mirror of their home FBP.",
)
L2_COPY_SETS = _coherence.key(
    "l2.copy.sets",
    real(),
    "sets",
    "Sets that hold one set's copies",
    "The number of far sets over which the copies of one set's lines spread.",
)
L2_COPY_WAYS = _coherence.key(
    "l2.copy.ways",
    _SOME_WAYS,
    "ways",
    "Ways for copies",
    "The greatest number of ways in a set that can hold copies of far lines.",
)
L2_COPY_NEEDS_HOME = _coherence.key(
    "l2.copy.needs_home",
    FLAG,
    "",
    "A copy needs its home line",
    "Whether a copy is invalidated when its home line is evicted.",
)
L2_COPY_NEEDS_WHOLE_FILL = _coherence.key(
    "l2.copy.needs_whole_fill",
    FLAG,
    "",
    "A far load needs a whole fill",
    "Whether a far load misses unless the home line has every sector of a fill.",
)
L2_COPY_INDEPENDENT_ORDER = _coherence.key(
    "l2.copy.independent_order",
    FLAG,
    "",
    "Copies are replaced independently",
    "Whether hits on a line and on its copy leave each other's replacement state alone.",
)
L2_INVALIDATION_CYCLES = _coherence.key(
    "l2.coherence.invalidation",
    TIMING,
    "cycles",
    "Cost of invalidating a copy",
    "How much longer a near atomic takes when the line has a copy.",
)
L2_FAR_ATOMIC_ONE_SECTOR = _coherence.key(
    "l2.coherence.far_atomic.one_sector",
    FLAG,
    "",
    "A far atomic fetches one sector",
    "Whether a far atomic that misses fetches one sector instead of a whole fill.",
)
L2_COHERENCE = _coherence.family(
    "l2.coherence.{case}.{place}",
    TEXT,
    "",
    "Effect of {case} on {place}",
    "Whether {case} fills, promotes or drops {place}.",
    case={
        **{
            f"{distance}_{access}": f"a {distance} {access}"
            for access in ("load", "store", "atomic", "discard")
            for distance in ("near", "far")
        },
        "copy_load": "a hit on the copy",
    },
    place={"home": "the home line", "copy": "the copy"},
)
L2_TWIN_AGREEMENT = _coherence.family(
    "l2.twin.{outcome}",
    PERCENT,
    "%",
    "L2 {outcome} predicted",
    "The share of the card's {outcome} in held-out mixed sequences that the cache model predicts.",
    outcome={"near_hits": "near hits", "far_hits": "far hits", "copy_hits": "copy hits", "misses": "misses"},
)
COPY_SLICE = _coherence.map(
    "copy_slice",
    labels(MAX_UNITS),
    "slice",
    "",
    "Copy slices",
    "The slice that holds the copies of each slice's lines; -1 is unknown.",
)
COHERENCE_TABLE = _coherence.map(
    "table",
    wholes(0, 7, 9, 2),
    "case × home or copy",
    "",
    "Coherence table",
    "Sums of 1 (fills), 2 (promotes) and 4 (drops). The cases are near load, far load, near store, "
    "far store, near atomic, far atomic, near discard, far discard and a hit on the copy.",
)

_copy_sets = Section("copy_sets", Group.L2_COHERENCE)
L2_COPY_SAME_SET = _copy_sets.key(
    "l2.copy.same_set",
    PERCENT,
    "%",
    "Copies in the same set number",
    "The share of copies that lie in the far set with the number of their home set.",
)
COPY_SET = _copy_sets.map(
    "copy_set",
    wholes(-1, MAX_SETS, MAX_UNITS, MAX_MAP_ELEMENTS),
    "slice × line",
    "",
    "Copy sets",
    "The set of the copy of each line in the evidence home_sets; -1 is unknown.",
)

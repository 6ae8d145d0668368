"""The constant caches and the instruction caches."""

from dataclasses import dataclass
from typing import Any

from gematlas.atlas_data.model.schema.caches import BLOCK_SIZE, SET_COUNT, WAY_COUNT, CacheKeys, policy_keys
from gematlas.atlas_data.model.schema.domains import (
    CURVE,
    FOOTPRINTS,
    MAX_MASK,
    TEXT,
    TIMING,
    texts,
    whole,
    wholes,
)
from gematlas.atlas_data.model.schema.keys import Group, Key, Section
from gematlas.atlas_data.util.units import MIB

_SIZE = whole(0, 16 * MIB)
_PER_SM = whole(1, 16)


@dataclass(frozen=True, kw_only=True)
class ConstantKeys(CacheKeys):
    """The keys of any of the three constant caches."""

    miss_latency: Key[float]
    index_masks: Key[list[int]]
    shared_by: Key[str]


@dataclass(frozen=True, kw_only=True)
class SmConstantKeys(ConstantKeys):
    """The keys of a constant cache inside the SM."""

    paths: Key[list[str]]
    per_sm: Key[int]
    occupied_sets: Key[int]


def _constant_keys(section: Section, name: str, label: str) -> dict[str, Any]:
    """Declares the findings that all constant caches have, and returns the fields of `ConstantKeys`."""
    declarations: dict[str, tuple[Any, str, str, str]] = {
        "bytes": (_SIZE, "B", "size", "Sets × ways × line size."),
        "line_bytes": (BLOCK_SIZE, "B", "line size", "The bytes that one miss fetches."),
        "sets": (SET_COUNT, "", "sets", "The number of sets."),
        "ways": (WAY_COUNT, "", "associativity", "The number of lines that one set holds."),
        "latency": (TIMING, "cycles", "hit latency", "The time of a read that hits in this cache."),
        "miss_latency": (TIMING, "cycles", "miss latency", "The time of a read that the next level serves."),
        "index_masks": (
            wholes(0, MAX_MASK, 16),
            "mask",
            "set index",
            "Bit i of the set is the parity of the offset under mask i.",
        ),
        "shared_by": (TEXT, "", "scope", "The part of the GPU that shares one such cache."),
    }
    keys = {
        field: section.key(f"{name}.{field}", domain, unit, f"{label} {title}", meaning)
        for field, (domain, unit, title, meaning) in declarations.items()
    }
    return {"name": name, "label": label, **keys, "search": policy_keys(section, name, label)}


def _sm_constant_keys(name: str, label: str) -> SmConstantKeys:
    return SmConstantKeys(
        **_constant_keys(_constants, name, label),
        paths=_constants.key(
            f"{name}.paths",
            texts(16),
            "",
            f"{label} access paths",
            "The kinds of constant read that this cache serves.",
        ),
        per_sm=_constants.key(
            f"{name}.per_sm", _PER_SM, "", f"{label} caches per SM", "The number of such caches in one SM."
        ),
        occupied_sets=_constants.key(
            f"{name}.occupied_sets",
            whole(),
            "",
            f"{label} sets in use at launch",
            "The number of sets that already hold the kernel's own constants when it starts.",
        ),
    )


_constants = Section("constants", Group.CONSTANT)
CONST_PATH_LATENCY = _constants.family(
    "const.{path}.latency",
    TIMING,
    "cycles",
    "Latency of {path} constant read",
    "The time of {path} constant read that hits, until its result can be used.",
    path={"immediate": "an immediate", "uniform": "a uniform", "indexed": "an indexed"},
)
CONST_L0 = _sm_constant_keys("const.l0", "Constant L0")
CONST_L1 = _sm_constant_keys("const.l1", "Constant L1")

_gcc = Section("gcc", Group.CONSTANT)
GCC = ConstantKeys(**_constant_keys(_gcc, "const.gcc", "GCC"))
GCC_PREFETCH_BYTES = _gcc.key(
    "const.gcc.prefetch_bytes",
    _SIZE,
    "B",
    "GCC instruction prefetch",
    "How far beyond an instruction's own line the GCC fetches.",
)
GCC_FOOTPRINTS = _gcc.map(
    "footprints",
    FOOTPRINTS,
    "footprint",
    "B",
    "GCC footprints",
    "The size of the constant bank and the code together.",
)
GCC_CURVE = _gcc.map(
    "constants", CURVE, "footprint", "cycles", "Constant latency curve", "Constant latency beside code"
)

_icache = Section("icache", Group.INSTRUCTION)
ICACHE_SIZES = _icache.key(
    "icache.sizes",
    wholes(0, 16 * MIB, 64),
    "B",
    "Instruction cache sizes",
    "The largest loop that fits in each level of instruction cache.",
)
ICACHE_L0_USABLE_BYTES = _icache.key(
    "icache.l0.usable_bytes",
    _SIZE,
    "B",
    "Instruction L0 usable size",
    "The most code that runs without evicting an instruction. The cache itself is larger.",
)
ICACHE_L0_MISS_CYCLES = _icache.key(
    "icache.l0.miss_cycles",
    TIMING,
    "cycles",
    "Instruction L0 miss penalty",
    "How much longer an instruction takes after it was evicted from L0.",
)
ICACHE_L0_PER_SM = _icache.key(
    "icache.l0.per_sm",
    _PER_SM,
    "",
    "Instruction L0 caches per SM",
    "The number of L0 instruction caches in one SM.",
)
ICACHE_L1_BYTES = _icache.key(
    "icache.l1.bytes",
    _SIZE,
    "B",
    "Instruction L1 size",
    "The largest loop that fits in the L1 instruction cache.",
)
ICACHE_L1_SHARED_BY = _icache.key(
    "icache.l1.shared_by",
    TEXT,
    "",
    "Instruction L1 scope",
    "The part of the GPU that shares one L1 instruction cache.",
)
ICACHE_GCC_BYTES = _icache.key(
    "icache.gcc.bytes", _SIZE, "B", "GCC size for instructions", "The largest loop that fits in the GCC."
)
ICACHE_FOOTPRINTS = _icache.map(
    "footprints", FOOTPRINTS, "footprint", "B", "Code footprints", "Footprint of code"
)
ICACHE_CURVE = _icache.map(
    "instructions",
    CURVE,
    "footprint",
    "cycles",
    "Instruction time curve",
    "Time of an instruction, calls included",
)

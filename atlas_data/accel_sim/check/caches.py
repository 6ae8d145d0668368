"""Parses the description of a cache, and checks it against what each of the simulator's caches requires."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.check.problems import Effect, Rule, excerpt
from gematlas.atlas_data.accel_sim.check.settings import Config
from gematlas.atlas_data.accel_sim.check.values import is_power_of_two, reachable
from gematlas.atlas_data.util.units import LINE, SECTOR

L1, L2 = "gpgpu_cache:dl1", "gpgpu_cache:dl2"
INSTRUCTIONS, CONSTANTS, TEXTURES = "gpgpu_cache:il1", "gpgpu_const_cache:l1", "gpgpu_tex_cache:l1"
POLYNOMIAL_SIZES = (16, 32, 64)
"""The counts of sets, banks or slices that the simulator has a polynomial hash for."""
FERMI_SIZES = (32, 64)

_FORM = "KIND:SETS:LINE:WAYS,POLICY:WRITE:ALLOCATE:WRITE_ALLOCATE:INDEX,MSHR:ENTRIES:MERGED,QUEUE[:FIFO,PORT]"
_PATTERN = re.compile(
    "(.):#:#:#,(.):(.):(.):(.):(.),(.):#:#(?:,#(?::#(?:,#)?)?)?".replace("#", r"\s*([0-9]{1,10})")
)
_LETTERS = {
    "kind": "NS",
    "policy": "LF",
    "write": "RBTEL",
    "allocate": "mfs",
    "write_allocate": "NWFL",
    "index_function": "LXPHC",
    "mshr": "ASFT",
}


class Cache(NamedTuple):
    kind: str
    sets: int
    line: int
    ways: int
    policy: str
    write: str
    allocate: str
    write_allocate: str
    index_function: str
    mshr: str
    entries: int
    merged: int
    queue: int | None
    fifo: int | None
    port: int | None

    @property
    def bytes(self) -> int:
        return self.sets * self.ways * self.line


def cache(config: Config, name: str) -> Cache | None:
    """Parses a cache option. Returns None if the cache is switched off."""
    text = config.text(name)
    if text == "none":
        if name in (INSTRUCTIONS, CONSTANTS, TEXTURES):
            raise config.refuse(Rule.CACHE_FORMAT, name, f"-{name} cannot be `none`.")
        return None
    found = _PATTERN.match(text)
    if not found and name not in config.settings:
        message = f"-{name} is not set, and the simulator aborts on its own default."
        raise config.refuse(Rule.MISSING_OPTION, name, message)
    if not found:
        raise config.refuse(Rule.CACHE_FORMAT, name, f"{excerpt(text)} is not of the form {_FORM}.")
    parts = dict(zip(Cache._fields, found.groups(), strict=True))
    for part, letters in _LETTERS.items():
        if parts[part] not in letters:
            message = f"The {part.replace('_', ' ')} letter is {excerpt(parts[part])}"
            raise config.refuse(
                Rule.CACHE_FORMAT, name, f"{message}, and must be one of {', '.join(letters)}."
            )
    return Cache._make(
        text if part in _LETTERS or text is None else int(text) for part, text in parts.items()
    )


def _in_use(config: Config, name: str) -> bool:
    """Tells whether ordinary kernels reach the cache.

    The simulator builds an unused cache too, so its format is still checked. Constants go through their cache
    only in PTX mode.
    """
    if name in (INSTRUCTIONS, CONSTANTS):
        return not config.number("gpgpu_perfect_inst_const_cache")
    return name != TEXTURES


def _check(config: Config, name: str) -> None:
    found = cache(config, name)
    if found is None:
        return
    for message in _policy_faults(name, found):
        raise config.refuse(Rule.CACHE_POLICY, name, message)
    if found.kind == "S" and found.line != LINE:
        raise config.refuse(Rule.SECTORS, name, f"A sectored cache has lines of {LINE} B, not {found.line}.")
    if found.port and found.line % found.port:
        message = f"The data port of {found.port} B does not divide the line of {found.line} B."
        raise config.refuse(Rule.CACHE_SIZE, name, message)
    if _never_acknowledged(name, found):
        message = f"With write policy {found.write} and write allocation {found.write_allocate}, some writes"
        config.warn(Rule.CACHE_POLICY, name, f"{message} are never acknowledged.", Effect.HANG)
    if _in_use(config, name):
        _size(config, name, found)
        _index(config, name, found)
        _queues(config, name, found)
        if name != L1 or not config.number("gpgpu_gmem_skip_L1D"):
            _sectors(config, name, found)


def _policy_faults(name: str, found: Cache) -> Iterator[str]:
    on_fill = found.allocate in "fs"
    if on_fill and found.write == "B":
        yield "A write-back cache (B) must allocate on a miss (m)."
    if on_fill and found.write_allocate in "FL":
        yield f"Write allocation {found.write_allocate} needs a cache that allocates on a miss (m)."
    if name in (L1, L2) and found.write == "R":
        yield "A data cache cannot be read-only (R)."
    if name == TEXTURES:
        if (found.write, found.allocate) != ("R", "m") or found.mshr not in "FT":
            yield "The texture cache needs write policy R, allocation m, and MSHR type F or T."
        if found.fifo is None or found.port is not None:
            yield "The texture cache's description must end in `,QUEUE:FIFO`."
    elif found.mshr in "FT":
        yield f"MSHR type {found.mshr} is only for the texture cache. Use A or S."


def _never_acknowledged(name: str, found: Cache) -> bool:
    if found.write_allocate == "F" and found.kind == "S":
        return found.write in {L1: "T", L2: "TEL"}.get(name, "")
    return name == L2 and found.write_allocate == "L" and found.write in "EL"


def _size(config: Config, name: str, found: Cache) -> None:
    if name in (INSTRUCTIONS, CONSTANTS) and found.write != "R":
        raise config.refuse(Rule.CACHE_POLICY, name, "This cache must be read-only (R).")
    if not found.ways:
        hangs = found.allocate == "m" and not (name == L1 and config.number("gpgpu_unified_l1d_size"))
        message = "The cache has 0 ways, so no miss ever finds a line."
        raise config.refuse(Rule.CACHE_SIZE, name, message, Effect.HANG if hangs else Effect.CRASH)
    if not found.sets:
        raise config.refuse(Rule.CACHE_SIZE, name, "The cache has 0 sets.")
    if not is_power_of_two(found.line):
        raise config.refuse(Rule.CACHE_SIZE, name, f"The line of {found.line} B must be a power of two.")


def _index(config: Config, name: str, found: Cache) -> None:
    letter, sets = found.index_function, found.sets
    sizes = {"P": POLYNOMIAL_SIZES, "H": FERMI_SIZES}.get(letter)
    if sizes and sets not in sizes:
        message = f"Set index {letter} takes {either(sizes)} sets, not {sets}. X and L take any power of two."
        config.error(Rule.SET_INDEX, name, message)
    elif letter == "C" and sets > 1:
        message = f"Set index C is an empty hook: every line goes to set 0, and 1 of {sets} sets is used."
        config.error(Rule.LOST_SETS, name, message, Effect.MISLEADS)
    elif not is_power_of_two(sets):
        fewer = 1 << sets.bit_length() - 1
        message = (
            f"{sets} sets is no power of two. The index masks the address with {sets - 1}, so only "
            f"{reachable(sets)} sets are ever used. {fewer} sets of {round(sets * found.ways / fewer)} ways "
            "come closest to the capacity."
        )
        config.error(Rule.LOST_SETS, name, message, Effect.MISLEADS)


def _queues(config: Config, name: str, found: Cache) -> None:
    # A miss is accepted only if the queue has room for all that it may send.
    min_entries = 1 if name not in (L1, L2) else 3 if found.write_allocate == "W" else 2
    if not found.entries:
        config.error(Rule.CACHE_QUEUES, name, "With 0 MSHR entries no miss is ever sent.", Effect.HANG)
    elif not found.merged:
        config.error(Rule.CACHE_QUEUES, name, "An MSHR entry must hold at least 1 request.")
    elif (found.queue or 0) < min_entries:
        message = f"The miss queue needs at least {min_entries} entries, or a miss waits for ever."
        config.error(Rule.CACHE_QUEUES, name, message, Effect.HANG)


def _sectors(config: Config, name: str, found: Cache) -> None:
    """A sectored L2 answers a request for a line in pieces. MSHR type S waits for them, and A for one."""
    if name == L2 or (name == L1 and found.kind == "S"):
        if found.mshr != "A":
            config.error(Rule.SECTORS, name, "This cache gets one reply to a request, and needs MSHR type A.")
        return
    l2 = cache(config, L2)
    split = l2 is not None and l2.kind == "S" and not config.number("gpgpu_perfect_mem")
    if split and name != L1 and (found.kind == "S" or found.line not in (2 * SECTOR, LINE)):
        message = f"With a sectored L2, this cache needs kind N and lines of {2 * SECTOR} or {LINE} B."
        config.error(Rule.SECTORS, name, message)
    elif split and found.mshr != "S":
        message = f"L2 is sectored and answers in pieces of {SECTOR} B, so this cache needs MSHR type S."
        config.error(Rule.SECTORS, name, message)
    elif not split and found.mshr != "A":
        message = "MSHR type S waits for the pieces from a sectored L2, and none is in use. Use type A."
        config.error(Rule.SECTORS, name, message)


def either(values: tuple[int, ...]) -> str:
    return f"{', '.join(map(str, values[:-1]))} or {values[-1]}"


def l2_use(config: Config) -> None:
    name = "gpgpu_cache:dl2_texture_only"
    if config.number(name) and cache(config, L2):
        message = "L2 holds only textures, and all other accesses go past it to DRAM. Set this option to 0."
        config.warn(Rule.L2_BYPASSED, name, message)


def missing_caches(config: Config) -> None:
    """Checks for the options that use a cache without asking whether there is one."""
    for name, option, event in (
        (L2, "gpgpu_perf_sim_memcpy", "the first copy from the host"),
        (L1, "gpgpu_flush_l1_cache", "its first flush of L1"),
    ):
        if config.text(name) == "none" and config.number(option):
            message = (
                f"With no such cache and {config.cite(option)}, the simulator crashes at {event}. "
                f"Set -{option} 0."
            )
            config.error(Rule.MISSING_CACHE, name, message)


def unused_options(config: Config) -> None:
    for name, usual in (("l2_ideal", 0), ("gpgpu_num_mem_units", 1)):
        if config.number(name) != usual:
            config.warn(Rule.NO_EFFECT, name, f"The simulator reads -{name}, and never uses it.")


CHECKS: tuple[Callable[[Config], None], ...] = (
    *(partial(_check, name=name) for name in (L2, L1, INSTRUCTIONS, CONSTANTS, TEXTURES)),
    missing_caches,
    l2_use,
    unused_options,
)

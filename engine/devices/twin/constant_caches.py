"""Runs constant walks on a twin. Each level is a filter: what it misses goes on to the next, in order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.policy_steps import EMPTY, Ints, access
from gematlas.engine.compiled import loop
from gematlas.engine.devices.constant_walk import (
    BANK_BYTES,
    CODE_BLOCK,
    INSTRUCTION_BYTES,
    Accesses,
    Path,
    Walk,
    checked_accesses,
)
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.devices.twin.blueprint import Blueprint
from gematlas.engine.devices.twin.constant_blueprint import ConstantBlueprint, Level
from gematlas.engine.inference.constant_geometry import set_of

# One address space: the kernel's own bank, the module's bank, the code.
_BANK, _CODE = BANK_BYTES, 2 * BANK_BYTES
_L2_CYCLES = 200


@loop
def _filter(
    code: Ints, states: Ints, tags: Ints, everywhere: Ints, sets: Ints, lines: Ints, hits: Ints, roll: int
) -> None:
    for at in range(len(lines)):
        roll = roll * 48271 % 2147483647
        hits[at] = access(code, states[sets[at]], tags[sets[at]], everywhere, lines[at], roll >> 4)


class _Caches:
    """All the caches of one level, each made when it is first used."""

    def __init__(self, level: Level, blueprint: Blueprint, rng: np.random.Generator) -> None:
        self.level, self._rng = level, rng
        sms = np.arange(blueprint.card.sms)
        parts = {"SM": sms, "TPC": blueprint.sm_tpc, "GPC": blueprint.sm_gpc, "card": 0 * sms}
        self._part, self._code = parts[level.shared_by], level.policy.code
        self._empty_states = np.tile(level.policy.empty_state(), (level.sets, 1, 1))
        self._everywhere = np.ones(level.policy.ways, np.int64)
        self._live: dict[tuple[int, int], tuple[Ints, Ints]] = {}

    def misses(self, sm: int, warp: int, addresses: Ints) -> NDArray[np.bool_]:
        level = self.level
        key = (int(self._part[sm]), warp % level.per_sm)
        if key not in self._live:
            self._live[key] = self._empty_states.copy(), np.full((level.sets, level.policy.ways), EMPTY)
        lines = addresses // level.line_bytes
        sets = lines % level.sets if level.masks is None else set_of(addresses, list(level.masks))
        hits, roll = np.empty_like(lines), int(self._rng.integers(1, 1 << 30))
        _filter(self._code, *self._live[key], self._everywhere, sets, lines, hits, roll)
        return np.asarray(hits == 0)

    def empty(self) -> None:
        self._live.clear()

    def drop_constants(self) -> None:
        for _, tags in self._live.values():
            tags[tags < _CODE // self.level.line_bytes] = EMPTY


class TwinConstantCaches:
    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        if blueprint.constants is None:
            raise UnsupportedError("this twin's atlas does not describe the constant caches")
        self._blueprint, self._rng = blueprint, rng
        self._plan: ConstantBlueprint = blueprint.constants
        plan = self._plan
        l0, l1 = _Caches(plan.l0, blueprint, rng), _Caches(plan.l1, blueprint, rng)
        uniform = l0 if plan.uniform_shares_l0 else _Caches(plan.l0, blueprint, rng)
        self._first = {Path.IMMEDIATE: l0, Path.UNIFORM: uniform, Path.INDEXED: l1}
        self._gcc = _Caches(plan.gcc, blueprint, rng) if plan.gcc else None
        self._instructions = _Caches(plan.instructions, blueprint, rng) if plan.instructions else None
        nearest = plan.nearest_instructions
        self._nearest = _Caches(nearest, blueprint, rng) if nearest else None
        hits = (0, plan.immediate_cycles or 0, plan.uniform_cycles, plan.indexed_cycles, plan.call_cycles)
        self._hit_cycles = plan.overhead + np.array(hits, np.float64)

    def require(self, path: Path) -> None:
        if path is Path.IMMEDIATE and self._plan.immediate_cycles is None:
            raise UnsupportedError("this card's instructions take no constants as operands")
        if path is Path.CODE and (self._instructions is None or self._gcc is None):
            raise UnsupportedError("this twin's atlas does not describe the caches that hold instructions")

    def prepare(self, accesses: Accesses) -> None:
        """A twin needs no code."""

    def walk(self, walks: Sequence[Walk]) -> list[NDArray[np.uint16]]:
        checked_accesses(self, walks, self._blueprint.card.sms)
        return [self._walk(walk) for walk in walks]

    def _walk(self, walk: Walk) -> NDArray[np.uint16]:
        if self._gcc:
            self._gcc.drop_constants()
        own = np.array(self._plan.own_constants, np.int64)
        for caches in set(self._first.values()):
            caches.empty()
            for sm, warp in {(turn.sm, turn.warp) for turn in walk} if len(own) else ():
                caches.misses(sm, warp, own)
        return np.asarray(np.rint(np.concatenate([self._turn(*turn) for turn in walk])), np.uint16)

    def _turn(self, accesses: Accesses, sm: int, warp: int) -> NDArray[np.float64]:
        paths, offsets = accesses.T
        cycles = self._hit_cycles[paths]
        access_of, addresses, awaited = self._requests(paths, offsets)
        waits, missed = np.zeros(len(addresses)), np.zeros(len(addresses), np.bool_)
        passed_on = np.ones(len(addresses), np.bool_)
        if self._nearest:
            run = awaited & (paths[access_of] == Path.CODE)
            passed_on[run] = self._nearest.misses(sm, warp, addresses[run])
            waits[run & passed_on] = self._nearest.level.miss_cycles
        first = {**self._first, Path.CODE: self._instructions}
        served_by: dict[_Caches, NDArray[np.bool_]] = {}
        for path in np.unique(paths):
            if caches := first.get(path):
                served_by[caches] = served_by.get(caches, False) | (passed_on & (paths[access_of] == path))
        for caches, own in served_by.items():
            missed[own] = caches.misses(sm, warp, addresses[own])
            waits[own & missed] += caches.level.miss_cycles
        beyond = np.flatnonzero(missed)
        if self._gcc:
            beyond = beyond[self._gcc.misses(sm, warp, addresses[beyond])]
        further = self._gcc.level.miss_cycles if self._gcc else _L2_CYCLES
        waits[beyond] += self._rng.normal(further, self._blueprint.noise.cycles, len(beyond))
        # The lines of a block are fetched ahead, so a call waits only for the slowest.
        longest = np.zeros(len(paths))
        np.maximum.at(longest, access_of, waits * awaited)
        instructions = np.where(paths == Path.CODE, -(offsets + 1) % CODE_BLOCK // INSTRUCTION_BYTES, 0)
        return np.asarray(cycles + instructions + longest)

    def _requests(self, paths: Ints, offsets: Ints) -> tuple[Ints, Ints, NDArray[np.bool_]]:
        """Each line asked for: its access, its address, and whether the access waits for it."""
        code = paths == Path.CODE
        if self._instructions is None or not code.any():
            return np.arange(len(paths)), _BANK + offsets, np.ones(len(paths), np.bool_)
        line = self._instructions.level.line_bytes
        needed = np.where(code, -(offsets + 1) % CODE_BLOCK // line + 1, 1)
        counts = needed + code * (self._plan.prefetch_bytes // line)
        access_of = np.repeat(np.arange(len(paths)), counts)
        nth = np.arange(len(access_of)) - np.repeat(np.cumsum(counts) - counts, counts)
        starts = offsets + np.where(code, _CODE + self._plan.code_offset, _BANK)
        return access_of, starts[access_of] + nth * line, nth < needed[access_of]

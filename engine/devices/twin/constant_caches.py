"""Runs constant walks on a twin. Each level is a filter: what it misses goes on to the next, in order."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.policy_steps import EMPTY, Ints, access
from gematlas.atlas_data.cache.slice_hash import xor_bits
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.caches.compiled import loop
from gematlas.engine.devices import limits
from gematlas.engine.devices.constant_walk import (
    BANK_BYTES,
    CODE_BLOCK,
    CODE_BYTES,
    INSTRUCTION_BYTES,
    Accesses,
    Path,
    Walk,
    checked_accesses,
)
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.devices.twin.blueprint import Blueprint
from gematlas.engine.devices.twin.constant_blueprint import ConstantBlueprint, Level

# One address space: the kernel's own bank, the module's bank, the code.
_BANK, _CODE = BANK_BYTES, 2 * BANK_BYTES
_END = 2 * (_CODE + CODE_BYTES)
_L2_CYCLES = 200


@loop
def _filter(code: Ints, states: Ints, tags: Ints, sets: Ints, lines: Ints, hits: Ints, roll: int) -> None:
    for at in range(len(lines)):
        roll = roll * 48271 % 2147483647
        hits[at] = access(code, states[sets[at]], tags[sets[at]], lines[at], roll >> 4)


@loop
def _queue(entered: Ints, room: int, lines: Ints, hits: Ints) -> None:
    """First in, first out. `entered` has each line's place in the order of misses, and then their count."""
    for at in range(len(lines)):
        hits[at] = entered[lines[at]] > max(entered[-1] - room, 0)
        if not hits[at]:
            entered[-1] += 1
            entered[lines[at]] = entered[-1]


class _Requests(NamedTuple):
    """The lines that a turn asks for."""

    access: Ints
    firsts: Ints
    """For each access, its first request."""
    addresses: Ints
    awaited: NDArray[np.bool_]
    expected: NDArray[np.bool_]
    """Whether the code before it ran straight up to this access."""


class _Caches:
    """All the caches of one level, each made when it is first used."""

    def __init__(self, level: Level, blueprint: Blueprint, rng: np.random.Generator) -> None:
        self.level, self._rng = level, rng
        sms = np.arange(blueprint.card.sms)
        parts = {"SM": sms, "TPC": blueprint.sm_tpc, "GPC": blueprint.sm_gpc, "card": 0 * sms}
        self._part, self._code = parts[level.shared_by], level.policy.code
        self._empty_states = np.tile(level.policy.empty_state(), (level.sets, 1, 1))
        lines = np.arange(_END // level.line_bytes)
        masks = level.masks
        self._set_of = lines % level.sets if masks is None else xor_bits(lines * level.line_bytes, masks)
        self._live: dict[tuple[int, int], tuple[Ints, Ints]] = {}

    def misses(self, sm: int, warp: int, addresses: Ints) -> NDArray[np.bool_]:
        level = self.level
        key = (int(self._part[sm]), warp % level.per_sm)
        if key not in self._live:
            self._live[key] = self._empty_states.copy(), np.full((level.sets, level.policy.ways), EMPTY)
        lines = addresses // level.line_bytes
        hits, roll = np.empty_like(lines), int(self._rng.integers(1, 1 << 30))
        _filter(self._code, *self._live[key], self._set_of[lines], lines, hits, roll)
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
        self._queues: dict[tuple[int, int], Ints] = defaultdict(lambda: np.zeros(_END // LINE + 1, np.int64))
        entries = {**self._first, Path.CODE: self._instructions}
        self._paths_of = {
            caches: np.array([entries.get(path) is caches for path in Path])
            for caches in entries.values()
            if caches
        }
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
        for walk in walks:
            limits.check_walk(self._blueprint.card, walk)
        return [self._walk(walk) for walk in walks]

    def _walk(self, walk: Walk) -> NDArray[np.uint16]:
        if self._gcc:
            self._gcc.drop_constants()
        own = np.array(self._plan.own_constants, np.int64)
        for caches in dict.fromkeys(self._first.values()):
            caches.empty()
            for sm, warp in {(turn.sm, turn.warp) for turn in walk} if len(own) else ():
                caches.misses(sm, warp, own)
        return np.asarray(np.rint(np.concatenate([self._turn(*turn) for turn in walk])), np.uint16)

    def _turn(self, accesses: Accesses, sm: int, warp: int) -> NDArray[np.float64]:
        paths, offsets = accesses.T
        cycles = self._hit_cycles[paths]
        code = paths == Path.CODE
        cycles[code] += -(offsets[code] + 1) % CODE_BLOCK // INSTRUCTION_BYTES
        asked = self._requests(code, offsets)
        path_of = paths[asked.access]
        waits, missed = np.zeros(len(path_of)), path_of != Path.CONTROL
        if (queue := self._plan.instruction_queue) and code.any():
            run = code[asked.access]
            lines = asked.addresses[run] // LINE
            _queue(self._queues[sm, warp % queue.per_sm], queue.lines, lines, hits := np.empty_like(lines))
            missed[run] = hits == 0
            waits[run & missed & ~asked.expected] = queue.miss_cycles
        for caches, served_paths in self._paths_of.items():
            if (own := missed & served_paths[path_of]).any():
                missed[own] = caches.misses(sm, warp, asked.addresses[own])
                waits[own & missed] += caches.level.miss_cycles
        beyond = np.flatnonzero(missed)
        if self._gcc:
            beyond = beyond[self._gcc.misses(sm, warp, asked.addresses[beyond])]
        further = self._gcc.level.miss_cycles if self._gcc else _L2_CYCLES
        waits[beyond] += self._rng.normal(further, self._blueprint.noise.cycles, len(beyond))
        # The lines of a block are on their way together, so a call waits only for the slowest.
        return np.asarray(cycles + np.maximum.reduceat(waits * asked.awaited, asked.firsts))

    def _requests(self, code: NDArray[np.bool_], offsets: Ints) -> _Requests:
        if not code.any():
            each = np.arange(len(code))
            return _Requests(each, each, _BANK + offsets, ~code, code)
        left = -(offsets + 1) % CODE_BLOCK
        runs_on = np.append(code[:-1] & code[1:] & (offsets[1:] == (offsets + left + 1)[:-1]), False)
        needed = code * (left // LINE) + 1
        # Lines fetched ahead of code that runs on are still on their way when it asks for them.
        counts = needed + (code & ~runs_on) * (self._plan.prefetch_bytes // LINE)
        firsts = np.cumsum(counts) - counts
        access = np.repeat(np.arange(len(code)), counts)
        nth = np.arange(len(access)) - firsts[access]
        starts = offsets + np.where(code, _CODE + self._plan.code_offset, _BANK)
        addresses, expected = starts[access] + nth * LINE, np.roll(runs_on, 1)[access]
        return _Requests(access, firsts, addresses, nth < needed[access], expected)

"""Runs constant walks on a twin. Each level is a filter: its misses go on to the next level, in order."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.xors import xor_bits
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.caches.compiled import loop
from gematlas.engine.caches.plain_sets import PlainSets
from gematlas.engine.devices import limits
from gematlas.engine.devices.batch import Ints, starts_of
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

# One address space holds the kernel's own bank, the module's bank and the code.
_BANK, _CODE = BANK_BYTES, 2 * BANK_BYTES
_END = 2 * (_CODE + CODE_BYTES)
_L2_CYCLES = 200
"""The miss penalty of the SM's caches in a twin that has no GCC."""
_ACCESSES_PER_GROUP = 8192
"""Walks are simulated in groups of about this size, whose arrays fit the processor's cache."""

Flags = NDArray[np.bool_]


@loop
def _look_up_fifo(entered: Ints, capacity: int, queues: Ints, lines: Ints, hits: Flags) -> None:
    """A row of `entered` has each line's place in the order of misses, and then the count of misses."""
    for at in range(len(lines)):
        queue = queues[at]
        hits[at] = entered[queue, lines[at]] > max(entered[queue, -1] - capacity, 0)
        if not hits[at]:
            entered[queue, -1] += 1
            entered[queue, lines[at]] = entered[queue, -1]


class _Turns(NamedTuple):
    """The walk, SM and warp of each turn."""

    walk: Ints
    sm: Ints
    warp: Ints


class _Requests(NamedTuple):
    """The lines that some accesses ask for."""

    access: Ints
    firsts: Ints
    """For each access, its first request."""
    addresses: Ints
    demanded: Flags
    """Whether the access waits for the line, which it does not for a prefetch."""
    sequential: Flags
    """Whether the code before it ran straight up to this access."""


class _Caches:
    """All the caches of one level. The methods return which of some requests miss."""

    def __init__(self, level: Level, blueprint: Blueprint, rng: np.random.Generator) -> None:
        self.level, self._rng = level, rng
        sms = np.arange(blueprint.card.sms)
        parts = {"SM": sms, "TPC": blueprint.sm_tpc, "GPC": blueprint.sm_gpc, "card": 0 * sms}
        self._part = parts[level.shared_by]
        self._count = (int(self._part.max()) + 1) * level.per_sm
        lines = np.arange(_END // level.line_bytes)
        masks = level.masks
        self._set_of = lines % level.sets if masks is None else xor_bits(lines * level.line_bytes, masks)
        self._lasting = PlainSets(level.policy, self._count * level.sets)

    def misses_from_empty(self, turns: _Turns, turn: Ints, addresses: Ints) -> Flags:
        """Every walk starts with caches that hold only the kernel's own constants."""
        used, cache = np.unique(turns.walk * self._count + self._cache_of(turns), return_inverse=True)
        sets = PlainSets(self.level.policy, len(used) * self.level.sets)
        own = np.array(self.level.kernel_constants, np.int64)
        self._misses(sets, np.arange(len(used)).repeat(len(own)), np.tile(own, len(used)))
        return self._misses(sets, cache[turn], addresses)

    def misses_keeping_code(self, turns: _Turns, turn: Ints, addresses: Ints) -> Flags:
        """Code stays cached from one walk to the next, and constants do not."""
        caches, missed = self._cache_of(turns)[turn], np.empty(len(turn), np.bool_)
        walks = turns.walk[turn]
        ends = np.searchsorted(walks, np.unique(walks[addresses < _CODE]), "right")
        for start, end in pairwise([0, *ends.tolist(), len(turn)]):
            missed[start:end] = self._misses(self._lasting, caches[start:end], addresses[start:end])
            self._lasting.drop_below(_CODE // self.level.line_bytes)
        return missed

    def _cache_of(self, turns: _Turns) -> Ints:
        return np.asarray(self._part[turns.sm] * self.level.per_sm + turns.warp % self.level.per_sm)

    def _misses(self, sets: PlainSets, caches: Ints, addresses: Ints) -> Flags:
        lines, seed = addresses // self.level.line_bytes, int(self._rng.integers(1, 1 << 30))
        return ~sets.load(caches * self.level.sets + self._set_of[lines], lines, seed)


class TwinConstantCaches:
    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        if blueprint.constants is None:
            raise UnsupportedError("this twin's atlas does not describe the constant caches")
        self._blueprint, self._rng = blueprint, rng
        self._plan: ConstantBlueprint = blueprint.constants
        plan = self._plan
        l0, l1 = _Caches(plan.l0, blueprint, rng), _Caches(plan.l1, blueprint, rng)
        l0_paths = [[Path.IMMEDIATE, Path.UNIFORM]]
        if not plan.uniform_shares_l0:
            l0_paths = [[Path.IMMEDIATE], [Path.UNIFORM]]
        self._constant_caches = [*((l0, paths) for paths in l0_paths), (l1, [Path.INDEXED])]
        self._gcc = _Caches(plan.gcc, blueprint, rng) if plan.gcc else None
        self._instructions = _Caches(plan.instructions, blueprint, rng) if plan.instructions else None
        queues = blueprint.card.sms * plan.instruction_queue.per_sm if plan.instruction_queue else 0
        self._queues = np.zeros((queues, _END // LINE + 1), np.int64)
        hits = (0, plan.immediate_cycles or 0, plan.uniform_cycles, plan.indexed_cycles, plan.call_cycles)
        self._hit_cycles = plan.overhead + np.array(hits, np.float64)

    def require(self, path: Path) -> None:
        if path is Path.IMMEDIATE and self._plan.immediate_cycles is None:
            raise UnsupportedError("this card's instructions take no constants as operands")
        if path is Path.CODE and (self._instructions is None or self._gcc is None):
            raise UnsupportedError("this twin's atlas does not describe the caches that hold instructions")

    def prepare(self, accesses: Accesses) -> None:
        """A twin has no code to generate."""

    def walk(self, walks: Sequence[Walk]) -> list[NDArray[np.uint16]]:
        accesses = checked_accesses(self, walks, self._blueprint.card.sms)
        for walk in walks:
            limits.check_walk(self._blueprint.card, walk)
        rows = [(n, turn.sm, turn.warp, len(turn.accesses)) for n, walk in enumerate(walks) for turn in walk]
        *columns, lengths = np.array(rows, np.int64).T
        first_turns = starts_of([len(walk) for walk in walks])
        starts = starts_of(lengths)[first_turns]
        cycles = np.empty(len(accesses), np.uint16)
        first_walks = np.unique(starts[:-1] // _ACCESSES_PER_GROUP, return_index=True)[1]
        for first, last in pairwise([*first_walks.tolist(), len(walks)]):
            turns, part = slice(first_turns[first], first_turns[last]), slice(starts[first], starts[last])
            turn = np.arange(turns.stop - turns.start).repeat(lengths[turns])
            group = _Turns(*(column[turns] for column in columns))
            cycles[part] = np.rint(self._cycles(group, turn, accesses[part]))
        return np.split(cycles, starts[1:-1])

    def _cycles(self, turns: _Turns, turn: Ints, accesses: Accesses) -> NDArray[np.float64]:
        paths, offsets = accesses.T
        cycles, code = self._hit_cycles[paths], paths == Path.CODE
        cycles[code] += -(offsets[code] + 1) % CODE_BLOCK // INSTRUCTION_BYTES
        asked = self._requests(turn, code, offsets)
        paths, turn, code = paths[asked.access], turn[asked.access], code[asked.access]
        waits, missed = np.zeros(len(paths)), paths != Path.CONTROL
        for caches, served_paths in self._constant_caches:
            if len(own := np.flatnonzero((paths >= served_paths[0]) & (paths <= served_paths[-1]))):
                missed[own] = caches.misses_from_empty(turns, turn[own], asked.addresses[own])
                waits[own] += caches.level.miss_cycles * missed[own]
        if (queue := self._plan.instruction_queue) and code.any():
            queues = (turns.sm * queue.per_sm + turns.warp % queue.per_sm)[turn[code]]
            hits = np.empty(len(queues), np.bool_)
            _look_up_fifo(self._queues, queue.lines, queues, asked.addresses[code] // LINE, hits)
            missed[code] = ~hits
            waits[code & missed & ~asked.sequential] = queue.miss_cycles
        if self._instructions and len(own := np.flatnonzero(code & missed)):
            missed[own] = self._instructions.misses_keeping_code(turns, turn[own], asked.addresses[own])
            waits[own] += self._instructions.level.miss_cycles * missed[own]
        to_l2 = np.flatnonzero(missed)
        if self._gcc:
            to_l2 = to_l2[self._gcc.misses_keeping_code(turns, turn[to_l2], asked.addresses[to_l2])]
        penalty = self._gcc.level.miss_cycles if self._gcc else _L2_CYCLES
        waits[to_l2] += self._rng.normal(penalty, self._blueprint.noise.cycles, len(to_l2))
        # The lines of a block are fetched together, so a call waits only for the slowest.
        return np.asarray(cycles + np.maximum.reduceat(waits * asked.demanded, asked.firsts))

    def _requests(self, turn: Ints, code: Flags, offsets: Ints) -> _Requests:
        if not code.any():
            each = np.arange(len(code))
            return _Requests(each, each, _BANK + offsets, ~code, code)
        left = -(offsets + 1) % CODE_BLOCK
        adjacent = (offsets[1:] == (offsets + left + 1)[:-1]) & (turn[1:] == turn[:-1])
        runs_on = np.append(code[:-1] & code[1:] & adjacent, False)
        needed = code * (left // LINE) + 1
        # Where code runs on into the next block, that block asks for the prefetched lines itself.
        counts = needed + (code & ~runs_on) * (self._plan.prefetch_bytes // LINE)
        firsts = np.cumsum(counts) - counts
        access = np.repeat(np.arange(len(code)), counts)
        nth = np.arange(len(access)) - firsts[access]
        starts = offsets + np.where(code, _CODE + self._plan.code_offset, _BANK)
        addresses, sequential = starts[access] + nth * LINE, np.roll(runs_on, 1)[access]
        return _Requests(access, firsts, addresses, nth < needed[access], sequential)

"""Runs one written sequence through an atlas's model of a cache, and on a device."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.cache.sequences import Access, AnySm, SequenceError, Table, as_table, is_far
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.devices.twin.set_pair import predict, trace
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import SET_FINDERS
from gematlas.engine.probes.l2.policy.copies import known_pair
from gematlas.engine.probes.l2.policy.outcomes import served
from gematlas.engine.probes.l2.policy.set_pair import home_set
from gematlas.engine.run.other_card import is_own_card, transplant

_REPEATS = 5
_SCRUBS = 4
_WRITES = (Op.STORE, Op.ATOMIC, Op.DISCARD)


class Result(StrEnum):
    NONE = ""
    HIT = "hit"
    FAR_HIT = "far hit"
    COPY_HIT = "copy hit"
    MISS = "miss"

    @property
    def hit(self) -> bool:
        return self in (Result.HIT, Result.FAR_HIT, Result.COPY_HIT)


class Replay:
    """One sequence in one set. In L2 the set is in the atlas's last slice, which decides the near SMs."""

    def __init__(self, atlas: Atlas, cache: str, accesses: Sequence[Access]) -> None:
        self._atlas, self._cache, self._table = atlas, cache, as_table([accesses])
        lines, ops, sms, mirrored = self._table[:, 0]
        self._written = 2 * lines + mirrored
        # Only which accesses share a line matters, and a device has few congruent lines.
        for of_one_home in (mirrored == 0, mirrored == 1):
            lines[of_one_home] = np.unique(lines[of_one_home], return_inverse=True)[1]
        self._lines = int(lines.max()) + 1
        self._before: list[int] = []
        """The loads that fill the set first, if the device cannot empty it. The model runs them too."""
        self._near_far = self._with_any_sms()
        self._crosses = bool((self._near_far[2] == AnySm.FAR).any() or mirrored.any())
        self._plain = not self._crosses and bool((ops == Op.LOAD).all())
        if cache != "l2" and not (self._plain and (sms == AnySm.NEAR).all()):
            raise SequenceError(
                f"Operations, @ and ' are for L2. A sequence for {cache} has plain loads only."
            )
        if self._crosses:
            if atlas.value(schema.L2_PARTITIONS) == 1:
                raise SequenceError("This card has one partition, so nothing is far.")
            atlas.value(schema.L2_COPY_SLICES)

    @property
    def starts_empty(self) -> bool:
        return not self._before

    def predict(self, policy: Policy) -> list[Result]:
        if self._plain or not policy.deterministic:
            hits = policy.replay([*self._before, *self._table[0, 0]])[len(self._before) :]
            return [Result.HIT if hit else Result.MISS for hit in hits]
        for key in self._findings_needed():
            self._atlas.value(key)
        return self._named(predict(policy, known_rules(self._atlas), self._near_far)[0])

    def trace(self, policy: Policy) -> tuple[list[Result], NDArray[np.int64]]:
        """Returns L2's outcomes, and the contents of the sets after each access, as access × set × way.

        A way holds twice its line's written number, plus 1 if the line is mirrored, or -1 if it is empty.
        The far set is left out if nothing reaches it.
        """
        for key in self._findings_needed():
            self._atlas.value(key)
        places, tags = trace(policy, known_rules(self._atlas), self._near_far)
        lines, _, _, mirrored = self._table[:, 0]
        written = np.full(2 * self._lines + 1, -1)
        written[mirrored * self._lines + lines] = self._written
        return self._named(places), written[tags[:, : 1 + self._crosses]]

    def observe(self, context: ProbeContext) -> tuple[list[Result], list[int]]:
        """Returns the outcome and cycles of each access, as the median of a few runs."""
        context.warm_up()
        return context.undisturbed(lambda: self._observe(context))

    def _observe(self, context: ProbeContext) -> tuple[list[Result], list[int]]:
        if self._cache == "l2" and not is_own_card(self._atlas, context.device.card):
            if (self._table[2] >= 0).any():
                raise SequenceError("This card's SMs are not numbered like the atlas's. Use @far.")
            transplant(context)
        if self._cache == "l2" and (not self._plain or context.device.supports(Op.DISCARD)):
            return self._observe_l2(context)
        if self._cache not in SET_FINDERS:
            raise UnsupportedError(f"Sequences can be run on a device in: {', '.join(SET_FINDERS)}.")
        target = SET_FINDERS[self._cache](context)
        room = target.lines - (0 if target.starts_empty else target.ways)
        if self._lines > room:
            raise SequenceError(f"The sequence has {self._lines} lines, and the device's set offers {room}.")
        self._before = [*range(room, target.lines)] * _SCRUBS
        runs = target.run([np.array([*self._before, *self._table[0, 0]], np.int64)] * _REPEATS)
        cycles = np.median(runs, axis=0)[len(self._before) :].astype(int).tolist()
        return [Result.HIT if taken <= target.threshold else Result.MISS for taken in cycles], cycles

    def _observe_l2(self, context: ProbeContext) -> tuple[list[Result], list[int]]:
        last = context.atlas.value(schema.L2_SLICES) - 1
        pair = known_pair(context, self._lines) if self._crosses else home_set(context, last, self._lines)
        sms = np.unique(self._table[2]).tolist()
        cycles = np.median(pair.run(np.repeat(self._table, _REPEATS, axis=1)), axis=0, keepdims=True)
        places = served(self._table, cycles, pair.calibrate(sms).data, sms)
        return self._named(places[0]), cycles[0].astype(int).tolist()

    def _with_any_sms(self) -> Table:
        """Returns the sequence with each numbered SM replaced by near or far."""
        table = self._table.copy()
        numbered = table[2] >= 0
        if numbered.any() and self._cache == "l2":
            partitions = self._atlas.map(schema.SM_PARTITION)
            if table[2].max() >= len(partitions):
                raise SequenceError(f"There is no SM {table[2].max()}: they go up to {len(partitions) - 1}.")
            near = partitions[table[2][numbered]] == self._atlas.map(schema.SLICE_PARTITION)[-1]
            table[2][numbered] = np.where(near, AnySm.NEAR, AnySm.FAR)
        return table

    def _findings_needed(self) -> list[str]:
        """Lists the findings behind the rules that this sequence uses. None of them is ever assumed."""
        ops = set(self._table[1].ravel().tolist())
        needs = {
            schema.L2_COPY_WAYS: self._crosses,
            **{f"l2.coherence.near_{op.name.lower()}.copy": self._crosses and op in ops for op in _WRITES},
            schema.L2_CLEAN_FIRST: bool(ops & {Op.STORE, Op.ATOMIC}),
            schema.L2_EVICT_FIRST_OBEYED: Op.EVICT_FIRST in ops,
            schema.L2_EVICT_LAST_WAYS: Op.EVICT_LAST in ops,
        }
        return [key for key, needed in needs.items() if needed]

    def _named(self, places: Sequence[int] | Table) -> list[Result]:
        names = {Served.NOTHING: Result.NONE, Served.COPY: Result.COPY_HIT, Served.DRAM: Result.MISS}
        return [
            names.get(Served(place), Result.FAR_HIT if far else Result.HIT)
            for place, far in zip(places, is_far(self._near_far)[0], strict=True)
        ]

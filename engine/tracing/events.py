"""Collects the records of events, which `--instructions` adds, and sorts them by launch and warp."""

import math
from collections import Counter, defaultdict

import numpy as np

from gematlas.atlas_data.traces.format import MAX_CODE, MAX_EVENTS, TraceError
from gematlas.atlas_data.traces.instructions.model import WARP_LANES, Events
from gematlas.atlas_data.traces.kernel import Launch, Numbers
from gematlas.engine.tracing.records import EVENT, LANE, Field, Records

_SIGN = 1 << Field.ADDRESS.value[2] - 1
"""The sign bit of a lane's distance from the first lane."""


class EventRecords:
    """Those of one batch, whose launches share their layouts."""

    def __init__(self) -> None:
        self._events: dict[int, list[Records]] = defaultdict(list)
        """By launch: rows of an event's record and its payload."""
        self._counts: Counter[int] = Counter()
        self._lanes: list[Records] = [np.empty((0, 2), np.int64)]
        self._lane_count = 0

    def add(self, records: Records, kinds: Numbers) -> None:
        lanes = records[kinds == LANE]
        self._lane_count += len(lanes)
        if self._lane_count <= MAX_EVENTS:
            self._lanes.append(lanes)
        heads = np.flatnonzero(kinds == EVENT)
        rows = np.hstack([records[heads], records[heads + 1]])
        launches = Field.LAUNCH.of(rows)
        for launch in np.flatnonzero(np.bincount(launches)).tolist():
            own = rows[launches == launch]
            self._counts[launch] += len(own)
            if self._counts[launch] <= MAX_EVENTS:
                self._events[launch].append(own)

    def of_launch(self, number: int, launch: Launch, code: int) -> Events:
        """Takes the length of the launch's code. A TraceError has a clause that says what is wrong."""
        in_block = -(-launch.threads // WARP_LANES)
        warps = math.prod(launch.grid) * in_block
        _at_most(code, MAX_CODE, "instructions in its code")
        _at_most(max(self._counts[number], warps), MAX_EVENTS, "events")
        _at_most(self._lane_count, MAX_EVENTS, "irregular addresses")
        rows = np.concatenate(self._events.pop(number, [np.empty((0, 4), np.int64)]))
        if (Field.INSTRUCTION.of(rows) >= code).any():
            raise TraceError("it calls a function that lies outside its own code")
        warp = Field.BLOCK.of(rows) * in_block + Field.WARP.of(rows)
        rows = rows.take(np.argsort(warp, kind="stable"), axis=0)
        layout, layouts = self._layouts(rows[:, 3])
        return Events(
            np.concatenate([[0], np.bincount(warp, minlength=warps).cumsum()]),
            Field.INSTRUCTION.of(rows).astype(np.int32),
            Field.LINE.of(rows).astype(np.uint32),
            Field.ADDRESS.of(rows[:, 2:]),
            layout.astype(np.int32),
            layouts,
        )

    def _layouts(self, hashes: Numbers) -> tuple[Numbers, Numbers]:
        """Returns each event's row of layouts, and the rows. The hash 0 stands for no address."""
        used = np.unique(hashes[hashes != 0])
        _at_most(len(used) * WARP_LANES, MAX_EVENTS, "irregular addresses")
        lanes = np.concatenate(self._lanes)
        lanes = lanes[np.isin(lanes[:, 1], used)]
        layouts = np.zeros((len(used), WARP_LANES), np.int64)
        distances = (Field.ADDRESS.of(lanes) ^ _SIGN) - _SIGN
        layouts[np.searchsorted(used, lanes[:, 1]), Field.WARP.of(lanes)] = distances
        return np.where(hashes != 0, np.searchsorted(used, hashes), -1), layouts


def _at_most(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise TraceError(f"it has {count:,} {things}, and the limit is {limit:,}")

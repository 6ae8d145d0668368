"""Follows the accesses to one L2 set, for its eviction timeline."""

import numpy as np

from gematlas.atlas_data.cache.cache_rules import Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.engine.caches.records import Records, Request, dtype_of
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.options import TrafficError
from gematlas.engine.traffic.results import SetHistory
from gematlas.engine.traffic.routing import Routed


class SetWatcher:
    """Keeps a stretch of the requests that reach one set, and what its ways hold after each."""

    def __init__(self, hierarchy: Hierarchy, slice_: int, set_: int, start: int, count: int) -> None:
        if not (0 <= slice_ < hierarchy.slices and 0 <= set_ < hierarchy.l2.sets):
            raise TrafficError(
                f"L2 has {hierarchy.slices} slices of {hierarchy.l2.sets} sets, "
                f"so set {set_} of slice {slice_} does not exist."
            )
        if start < 0 or count < 0:
            raise TrafficError("The start and the count of a set's accesses cannot be negative.")
        self._slice, self._set, self._start, self._stop = slice_, set_, start, start + count
        self._index, self._total = slice_ * hierarchy.l2.sets + set_, 0
        self._contents = [-1] * hierarchy.l2.policy.ways
        self._before = self._contents.copy()
        self._kept: list[Records] = [np.zeros(0, dtype_of(Request))]
        self._rows: list[list[int]] = []

    def watch(self, batch: Routed) -> None:
        requests = batch.requests
        requests = requests[(requests["home_set"] == self._index) | (requests["copy_set"] == self._index)]
        at_home = requests["home_set"] == self._index
        reach_copy = requests["far"] | requests["copy_dropped"]
        requests = requests[
            (requests["l2_sectors"] != 0) & np.where(at_home, requests["served"] != Served.COPY, reach_copy)
        ]
        followed = requests[: max(self._stop - self._total, 0)]
        self._kept.append(followed[max(self._start - self._total, 0) :])
        ways = np.where(followed["home_set"] == self._index, followed["home_way"], followed["copy_way"])
        for number, (address, way) in enumerate(
            zip(followed["address"].tolist(), ways.tolist(), strict=True), self._total
        ):
            if way >= 0:
                self._contents[way] = address
            elif address in self._contents:
                self._contents[self._contents.index(address)] = -1
            if number < self._start:
                self._before[:] = self._contents
            else:
                self._rows.append(self._contents.copy())
        self._total += len(requests)

    def history(self) -> SetHistory:
        kept, rows = np.concatenate(self._kept), np.array([self._before, *self._rows], np.int64)
        copies, addresses = kept["home_set"] != self._index, kept["address"]
        before, after = rows[:-1], rows[1:]
        lacking = np.where(copies, kept["copy_misses"], kept["home_misses"]) != 0
        return SetHistory(
            slice=self._slice,
            set=self._set,
            start=self._start,
            total=self._total,
            addresses=addresses.copy(),
            sms=kept["sm"].astype(np.int64),
            instructions=kept["instruction"].astype(np.int64),
            allocations=kept["allocation"].astype(np.int64),
            stores=np.isin(kept["op"], (Op.STORE, Op.ATOMIC)),
            copies=copies,
            hits=(before == addresses[:, None]).any(axis=1) & ~lacking,
            ways=np.where(copies, kept["copy_way"], kept["home_way"]).astype(np.int64),
            evicted=np.where(before != after, before, -1).max(axis=1),
            contents=after,
        )

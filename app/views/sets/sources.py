"""The lines of each cache with their sets, in one form for the set map."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.app.views.choices import Choices
from gematlas.app.views.equations import held_out_score
from gematlas.app.views.reading import cache_title, how_measured, missing
from gematlas.app.views.selection import Place, Space
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.equations.steps import Equations
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_equations import equations_of, l1_equations, set_equations
from gematlas.atlas_data.model.l2_sets import SetMap
from gematlas.atlas_data.util.units import LINE, PAGE

CONSTANT_CACHES = {cache.name: cache for cache in (schema.CONST_L0, schema.CONST_L1, schema.GCC)}
CACHES = ("l2", "l1", *CONSTANT_CACHES)
_PREDICTED = "predicted by the index function"
ASSUMED = "ASSUMED: the twin's stand-in, which says nothing of any card"


@dataclass(frozen=True)
class Lines:
    """Consecutive lines of a cache or of one slice, each with a label: its set, its slice, or -1."""

    addresses: NDArray[np.int64]
    labels: NDArray[Any]
    count: int
    """How many different labels there are."""
    label: str
    subject: str
    origin: str
    """How the labels are known."""
    address_name: str
    space: Space | None
    """The kind of address that a click selects. It is None for offsets in a buffer that no other view has."""
    ways: int | None = None
    equations: Equations | None = None
    notes: Sequence[str] = ()
    disputed: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    """The lines whose measured and predicted sets differ."""
    slices: NDArray[Any] | None = None
    """Each line's slice, if the lines are of several slices and the labels are sets."""
    missing_probe: str = ""

    @property
    def bins(self) -> NDArray[np.int64]:
        """The labels, made distinct between slices."""
        labels = self.labels.astype(np.int64)
        if self.slices is None:
            return labels
        return np.where(labels >= 0, self.slices.astype(np.int64) * self.count + labels, -1)

    @property
    def bin_count(self) -> int:
        return self.count * (1 if self.slices is None else max(int(self.slices.max()) + 1, 1))


def is_mapped(atlas: Atlas, cache: str) -> bool:
    if cache == "l2":
        return atlas.has_map(schema.SETS_LINE_SET) or atlas.knows(schema.L2_SET_INDEX)
    return atlas.knows(schema.L1_INDEX_BITS if cache == "l1" else CONSTANT_CACHES[cache].index_masks)


def lines_of(atlas: Atlas, cache: str, choices: Choices, place: Place | None) -> Lines:
    """Returns the lines around the selected address, if there is one."""
    if not is_mapped(atlas, cache):
        raise missing(atlas, schema.CACHES[cache].sets.probe, "set map", f"{cache}.")
    if cache == "l2":
        return _l2(atlas, choices, place)
    return _l1(atlas, choices, place) if cache == "l1" else _constant(atlas, cache)


def _l2(atlas: Atlas, choices: Choices, place: Place | None) -> Lines:
    found, index = atlas.l2.sets.map, atlas.l2.sets.index
    if found is None:
        for candidate in filter(None, (place, Place(atlas, 0), Place(atlas, 0, Space.PHYSICAL))):
            if index and candidate.l2["set"] >= 0:
                return _l2_predicted(atlas, candidate, index.count)
        raise missing(atlas, schema.L2_SLICE_HASH.probe, "slice hash")
    is_located = index is not None and place is not None and place.l2["set"] >= 0
    options = {"selected": "That of the address"} if is_located else {}
    options |= {f"slice{number}": f"{number} (measured)" for number in np.unique(found.slices)}
    records = (atlas.records[key.probe] for key in (schema.SETS_LINE, schema.HASH_TABLE))
    same_buffer = len({record.conditions.get("allocation") for record in records}) == 1
    # If the address was measured, the measurement comes before the prediction.
    was_measured = place and same_buffer and place.offset // LINE * LINE in found.offsets
    chosen = choices.pick("Slice", options, f"slice{place.l2['slice']}" if place and was_measured else "")
    if place and index and chosen == "selected":
        return _l2_predicted(atlas, place, index.count)
    return _l2_mapped(atlas, choices, found, int(chosen.removeprefix("slice")), same_buffer=same_buffer)


def _l2_scores(atlas: Atlas) -> list[str]:
    return [
        held_out_score(atlas, schema.L2_INDEX_CONFLICTS, "The index function", "conflicts"),
        held_out_score(atlas, schema.L2_INDEX_NON_CONFLICTS, "It also", "non-conflicts"),
    ]


def _l2_predicted(atlas: Atlas, place: Place, count: int) -> Lines:
    return Lines(
        *place.slice_lines,
        count,
        "set",
        f"L2 slice {place.l2['slice']}",
        _PREDICTED,
        place.space.label,
        place.space,
        atlas.value_or(schema.L2_WAYS, None),
        set_equations(atlas),
        _l2_scores(atlas),
    )


def _l2_mapped(atlas: Atlas, choices: Choices, found: SetMap, slice_: int, *, same_buffer: bool) -> Lines:
    own = found.slices == slice_
    measured, predicted = found.measured[own], found.predicted[own]
    origins = {"measured": how_measured(atlas)} | (
        {"predicted": _PREDICTED} if (predicted >= 0).any() else {}
    )
    if found.assumed:
        origins = {"assumed": ASSUMED}
    origin = choices.pick("Show", {word: word.capitalize() for word in origins})
    labels = predicted if origin == "predicted" else measured
    both = (measured >= 0) & (predicted >= 0)
    disputed = np.flatnonzero(both & (measured != predicted))
    notes = ["Sets are numbered in the order of their first lines."]
    if both.any():
        notes = [f"The index function and the map differ on {len(disputed):,} of {both.sum():,} lines."]
    finding = atlas.findings.get(schema.L2_SET_INDEX)
    if finding and not finding.conclusive:
        notes.append(f"The index function is inconclusive: {finding.reason}.")
    if atlas.knows(schema.L2_INDEX_XORS):
        notes.append(
            f"These XORs are constant within every set: {'; '.join(atlas.value(schema.L2_INDEX_XORS))}."
        )
    return Lines(
        found.offsets[own],
        labels,
        atlas.value_or(schema.L2_SETS, int(labels.max()) + 1),
        "set",
        f"L2 slice {slice_}",
        origins[origin],
        Space.OFFSET.label,
        Space.OFFSET if same_buffer else None,
        atlas.value_or(schema.L2_WAYS, None),
        set_equations(atlas),
        notes + _l2_scores(atlas),
        disputed,
        missing_probe="" if finding else schema.L2_SET_INDEX.probe,
    )


def _l1(atlas: Atlas, choices: Choices, place: Place | None) -> Lines:
    addresses = np.arange(0, PAGE, LINE) + (place.address // PAGE * PAGE if place else 0)
    located = atlas.l1.locate(addresses)
    label = choices.pick("Label", {"set": "Set", "slice": "Slice"})
    by_set = label == "set"
    return Lines(
        addresses,
        located.set if by_set else located.slice,
        atlas.value(schema.L1_SETS if by_set else schema.L1_SLICES),
        label,
        "the L1",
        _PREDICTED,
        Space.VIRTUAL.label,
        Space.VIRTUAL,
        atlas.value_or(schema.L1_WAYS, None) if by_set else None,
        l1_equations(atlas),
        [
            "The ways count tags. The L1 may have room for less data, as it shares its memory." * by_set,
            held_out_score(atlas, schema.L1_INDEX_BITS, "The index function", "conflict tests"),
        ],
        slices=located.slice if by_set else None,
    )


def _constant(atlas: Atlas, name: str) -> Lines:
    cache, equations = CONSTANT_CACHES[name], equations_of(atlas)[name]
    offsets = np.arange(0, len(equations.known), atlas.value(cache.line_bytes))
    sharing = (
        [f"There is one for each {atlas.value(cache.shared_by)}."] if atlas.knows(cache.shared_by) else []
    )
    return Lines(
        offsets,
        equations.evaluate(offsets)["set"],
        1 << len(equations.xors),
        "set",
        f"the {cache_title(name)}",
        _PREDICTED,
        "Offset in the bank",
        Space.VIRTUAL,
        atlas.value_or(cache.ways, None),
        equations,
        [*sharing, held_out_score(atlas, cache.index_masks, "The index function", "conflict tests")],
    )

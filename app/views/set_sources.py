"""What each cache's probes know of its sets, in one form for the set map."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.app.support.formatting import format_trust
from gematlas.app.views.choices import Choices
from gematlas.app.views.reading import cache_title, missing, stated
from gematlas.app.views.selection import Place
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.slice_hash import xor_bits
from gematlas.atlas_data.util.units import KIB, LINE, PAGE

CONSTANT_BANK = 64 * KIB
_PROBES = {
    "l2": "sets",
    "l1": "l1_index",
    "const.l0": "constants",
    "const.l1": "constants",
    "const.gcc": "gcc",
}
CACHES = tuple(_PROBES)


@dataclass(frozen=True)
class Lines:
    """Some lines in address order, each with a label: its set or its slice, or -1."""

    addresses: NDArray[np.int64]
    labels: NDArray[Any]
    count: int
    label: str
    subject: str
    origin: str
    """How the labels are known."""
    address_name: str
    equations: Sequence[str] = ()
    notes: Sequence[str] = ()
    disputed: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    """The lines whose measured and predicted sets differ."""
    selectable: bool = True
    """False for offsets in another allocation than the one that the other views show."""
    slices: NDArray[Any] | None = None
    """Each line's slice, if they are not all of one."""


def is_mapped(atlas: Atlas, cache: str) -> bool:
    if cache == "l2":
        return atlas.has_map("sets", "line_set")
    return atlas.knows("l1.index_bits" if cache == "l1" else f"{cache}.index_masks")


def lines_of(atlas: Atlas, cache: str, choices: Choices, place: Place | None) -> Lines:
    """The lines round the selected address, if there is one."""
    if not is_mapped(atlas, cache):
        raise missing(atlas, _PROBES[cache], "set map", f"{cache}.")
    if cache == "l2":
        return _l2(atlas, choices, place)
    return _l1(atlas, choices, place) if cache == "l1" else _constant(atlas, cache)


def _shape(atlas: Atlas, cache: str) -> list[str]:
    counts = [
        f"{atlas.value(key)} {key.rpartition('.')[2]}"
        for part in ("slices", "sets", "ways")
        if atlas.knows(key := f"{cache}.{part}")
    ]
    return [" × ".join([*counts, *stated(atlas, "", f"{cache}.line_bytes")]) + "."]


def _tested(atlas: Atlas, what: str, key: str) -> list[str]:
    trust = format_trust(atlas.findings[key]) if atlas.knows(key) else ""
    return [f"{what}: {trust}."] if trust else []


def _l2_trust(atlas: Atlas) -> list[str]:
    return [
        *_tested(atlas, "Predicted conflicts", "l2.set_index.conflicts"),
        *_tested(atlas, "Predicted non-conflicts", "l2.set_index.non_conflicts"),
        "a is the physical address.",
    ]


def _l2(atlas: Atlas, choices: Choices, place: Place | None) -> Lines:
    found, index = atlas.l2.sets.map, atlas.l2.sets.index
    if found is None:
        raise missing(atlas, "slice_hash", "slice hash")
    located = index is not None and place is not None and place.l2["set"] >= 0
    mapped = {f"slice{number}": f"{number}, as mapped" for number in np.unique(found.slices)}
    probed = len({atlas.records[name].conditions.get("allocation") for name in ("sets", "slice_hash")}) == 1
    # Where the address was measured, the measurement comes first.
    usual = f"slice{place.l2['slice']}" if place and probed and place.line in found.offsets else ""
    chosen = choices.pick("Slice", ({"selected": "That of the address"} if located else {}) | mapped, usual)
    if place and index and chosen == "selected":
        subject, origin = f"L2 slice {place.l2['slice']}", "predicted by the index function"
        notes = _shape(atlas, "l2") + _l2_trust(atlas)
        return Lines(
            *place.slice_lines, index.count, "set", subject, origin, "Offset", index.equations(), notes
        )
    own = found.slices == int(chosen.removeprefix("slice"))
    measured, predicted = found.measured[own], found.predicted[own]
    origins = {"measured": "as timed on the twin" if atlas.card.simulated else "as measured"}
    if (predicted >= 0).any():
        origins["predicted"] = "predicted by the index function"
    if found.assumed:
        origins = {"assumed": "ASSUMED: the twin's stand-in, which says nothing of any card"}
    origin = choices.pick("Show", {word: word.capitalize() for word in origins})
    labels = predicted if origin == "predicted" else measured
    both = (measured >= 0) & (predicted >= 0)
    disputed = np.flatnonzero(both & (measured != predicted))
    notes = _shape(atlas, "l2")
    if both.any():
        notes.append(f"The function and the map differ on {len(disputed):,} of {both.sum():,} lines.")
    else:
        notes.append("Sets are numbered in the order of their first lines.")
    if index is not None:
        notes += _l2_trust(atlas)
    elif "l2.set_index" in atlas.findings:
        notes.append(f"The index function is inconclusive: {atlas.findings['l2.set_index'].reason}.")
    else:
        notes.append("Run the `set_index` probe for the index function.")
    partial = atlas.value("l2.set_index.xors") if atlas.knows("l2.set_index.xors") else []
    return Lines(
        found.offsets[own],
        labels,
        atlas.value("l2.sets") if atlas.knows("l2.sets") else int(labels.max()) + 1,
        "set",
        f"L2 slice {chosen.removeprefix('slice')}",
        origins[origin],
        "Offset",
        index.equations() if index else ["XORs that hold within every set:", *partial] * bool(partial),
        notes,
        disputed,
        selectable=probed,
    )


def _l1(atlas: Atlas, choices: Choices, place: Place | None) -> Lines:
    addresses = np.arange(0, PAGE, LINE) + (place.address // PAGE * PAGE if place else 0)
    located = atlas.l1.locate(addresses)
    label = choices.pick("Label", {"set": "Set", "slice": "Slice"})
    return Lines(
        addresses,
        getattr(located, label),
        atlas.value(f"l1.{label}s"),
        label,
        "the L1",
        "predicted by the index function",
        "Virtual address",
        ["The index, from bits a of the virtual address:", *atlas.l1.equations()],
        [*_shape(atlas, "l1"), *_tested(atlas, "Conflict tests", "l1.index_bits")],
        slices=located.slice,
    )


def constant_equations(masks: Sequence[int]) -> list[str]:
    xors = [" ^ ".join(f"a{bit}" for bit in range(mask.bit_length()) if mask >> bit & 1) for mask in masks]
    return ["The index, from bits a of the offset:", *(f"set[{bit}] = {xor}" for bit, xor in enumerate(xors))]


def _constant(atlas: Atlas, cache: str) -> Lines:
    masks = atlas.value(f"{cache}.index_masks")
    offsets = np.arange(0, CONSTANT_BANK, atlas.value(f"{cache}.line_bytes"))
    sharing = [f"{text}." for text in stated(atlas, "There is one for each", f"{cache}.shared_by")]
    return Lines(
        offsets,
        xor_bits(offsets, masks),
        1 << len(masks),
        "set",
        f"the {cache_title(cache)}",
        "predicted by the index function",
        "Offset in the bank",
        constant_equations(masks),
        [*_shape(atlas, cache), *sharing, *_tested(atlas, "Conflict tests", f"{cache}.index_masks")],
    )

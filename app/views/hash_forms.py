"""Each hash of an atlas as a matrix of XORs, with a way to work it out for any address."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gematlas.app.views.reading import cache_title
from gematlas.app.views.set_sources import CONSTANT_BANK, constant_equations
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.frames import physical_addresses
from gematlas.atlas_data.cache.page_map import PAGE_BITS, PageMap
from gematlas.atlas_data.cache.set_index import SetIndex
from gematlas.atlas_data.cache.slice_hash import xor_bits
from gematlas.atlas_data.util.units import PAGE

_PHYSICAL = "the physical address of the selected offset"


class Row(NamedTuple):
    name: str
    mask: int
    local_mask: int = 0
    """Bits of the slice-local address q."""


class Worked(NamedTuple):
    bits: list[int]
    """The value of each row."""
    results: dict[str, int]
    """Such as the slice; -1 is unknown."""
    local: int = 0


@dataclass(frozen=True)
class Form:
    rows: Sequence[Row]
    equations: Sequence[str]
    start: int
    """The selected address, as this hash sees it."""
    sees: str
    free_bits: int
    """Bits below this can be flipped."""
    work: Callable[[int], Worked]
    finding: str


def hashes_of(atlas: Atlas) -> dict[str, str]:
    """The title of each word."""
    titles = {"l2-slice": "L2 slice"} if atlas.l2.hash else {}
    titles |= {"l2-set": "L2 set"} if atlas.l2.sets.index else {}
    titles |= {"l1": "L1"} if atlas.knows("l1.index_bits") else {}
    constants = ("const.l0", "const.l1", "const.gcc")
    return titles | {cache: cache_title(cache) for cache in constants if atlas.knows(f"{cache}.index_masks")}


def form_of(atlas: Atlas, word: str, address: int) -> Form:
    if word == "l2-slice" and atlas.l2.pages:
        return _slice_form(atlas, atlas.l2.pages, address)
    if word == "l2-set" and atlas.l2.sets.index:
        return _set_form(atlas, atlas.l2.sets.index, address)
    return _l1_form(atlas, address) if word == "l1" else _constant_form(atlas, word, address)


def _parities(address: int, masks: Sequence[int]) -> list[int]:
    return [(address & mask).bit_count() & 1 for mask in masks]


def _physical(atlas: Atlas, offset: int) -> int:
    pages = atlas.l2.pages
    return int(physical_addresses(atlas.l2.sets.page_frames(pages), np.array([offset]))[0]) if pages else -1


def _slice_form(atlas: Atlas, probed: PageMap, offset: int) -> Form:
    form, frames, physical = probed.hash, atlas.l2.sets.frames, _physical(atlas, offset)
    groups = {"r": form.row_masks, "x": form.term_masks, "y": form.shift_masks}
    rows = [Row(f"{name}{bit}", mask) for name, masks in groups.items() for bit, mask in enumerate(masks)]

    def worked(pages: PageMap, at: int, known: bool) -> Worked:
        key = int(pages.keys[at >> PAGE_BITS]) if at < pages.size else -1
        place = atlas.l2.describe(np.where(known, pages.slices([at]), np.int16(-1)))
        results = {
            "partition": int(place.partition[0]),
            "FBP": int(place.fbp[0]),
            "slice": int(place.slice[0]),
        }
        return Worked(_parities(at % PAGE ^ key, form.masks) if key >= 0 else [-1] * len(rows), results)

    if frames is None or physical < 0:
        sees = "an offset in the probed buffer; bits above the page are not the physical address's, and stay"
        return Form(
            rows,
            form.equations(),
            offset,
            sees,
            PAGE_BITS,
            lambda at: worked(probed, at, True),
            "l2.slice_hash",
        )

    def work(at: int) -> Worked:
        return worked(frames.pages(np.array([at >> PAGE_BITS])), at % PAGE, at >> PAGE_BITS in frames.known)

    rows = [Row(row.name, frames.extended(row.mask)[0]) for row in rows]
    bits = (frames.known.stop * PAGE - 1).bit_length()
    sees = f"{_PHYSICAL}; the bits that the equations lack come from the `set_index` probe"
    return Form(rows, form.equations(), physical, sees, bits, work, "l2.slice_hash")


def _set_form(atlas: Atlas, index: SetIndex, offset: int) -> Form:
    frames, physical = atlas.l2.sets.frames, _physical(atlas, offset)
    rows = [Row(f"c{bit}", mask) for bit, mask in enumerate(index.local.masks)]
    inverted = [index.local.inverted >> bit & 1 for bit in range(len(rows))]
    for name, parities, flips in (("s", index.bits, 0), ("z", index.digit_bits, index.digit_inverted)):
        rows += [Row(f"{name}{bit}", parity.physical, parity.local) for bit, parity in enumerate(parities)]
        inverted += [flips >> bit & 1 for bit in range(len(parities))]
    known = frames.known if frames else range(0)

    def work(at: int) -> Worked:
        local = int(index.local.of(np.array([at]))[0])
        bits = [
            ((at & row.mask).bit_count() + (local & row.local_mask).bit_count() + flip) & 1
            for row, flip in zip(rows, inverted, strict=True)
        ]
        return Worked(bits, {"set": int(index.sets([at])[0]) if at >> PAGE_BITS in known else -1}, local)

    start, sees = (
        (physical, _PHYSICAL) if physical >= 0 else (offset, "the selected number, as a physical address")
    )
    bits = (known.stop * PAGE - 1).bit_length()
    return Form(rows, index.equations(), start, sees, bits, work, "l2.set_index.conflicts")


def _l1_form(atlas: Atlas, address: int) -> Form:
    rows = [
        Row(f"{name}[{bit}]", mask)
        for name in ("slice", "set")
        for bit, mask in enumerate(atlas.map("l1_index", f"{name}_masks").tolist())
    ]

    def work(at: int) -> Worked:
        results = {name: int(part[0]) for name, part in atlas.l1.locate([at])._asdict().items()}
        return Worked(_parities(at, [row.mask for row in rows]), results)

    equations = ["The index, from bits a of the virtual address:", *atlas.l1.equations()]
    return Form(
        rows, equations, address, "the virtual address", atlas.value("l1.index_bits"), work, "l1.index_bits"
    )


def _constant_form(atlas: Atlas, cache: str, address: int) -> Form:
    masks = atlas.value(f"{cache}.index_masks")
    return Form(
        [Row(f"set[{bit}]", mask) for bit, mask in enumerate(masks)],
        constant_equations(masks),
        address % CONSTANT_BANK,
        "the offset in the constant bank",
        CONSTANT_BANK.bit_length() - 1,
        lambda at: Worked(_parities(at, masks), {"set": int(xor_bits(at, masks))}),
        f"{cache}.index_masks",
    )

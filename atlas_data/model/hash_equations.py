"""The equations of an atlas's hashes, and the place of a physical address in L2.

What is known of L2 depends on the probes that concluded. The `slice_hash` probe alone gives the slice of an
offset in its own buffer. The `set_index` probe also finds where pages lie in physical memory, and with it
both the slice and the set follow from a physical address.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.equations import building
from gematlas.atlas_data.cache.equations.steps import Equations
from gematlas.atlas_data.cache.frames import physical_addresses
from gematlas.atlas_data.cache.page_map import PAGE_BITS
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.dram import bank_function
from gematlas.atlas_data.util.errors import AtlasError
from gematlas.atlas_data.util.units import PAGE

if TYPE_CHECKING:
    from gematlas.atlas_data.model.atlas import Atlas
    from gematlas.atlas_data.model.l2 import Location


def equations_of(atlas: "Atlas") -> dict[str, Equations]:
    """Returns the atlas's hashes under the names `l2-slice`, `l2-set`, `l1`, `dram-bank` and so on."""
    found = {"l2-slice": slice_equations(atlas), "l2-set": set_equations(atlas), "l1": l1_equations(atlas)}
    for cache in (schema.CONST_L0, schema.CONST_L1, schema.GCC):
        if atlas.knows(cache.index_masks):
            with _reporting_damage(f"{cache.label} index"):
                masks, function = atlas.value(cache.index_masks), f"{cache.name.replace('.', '_')}_set"
                found[cache.name] = building.constant_equations(f"{cache.label} set", function, masks)
    found["dram-bank"] = bank_equations(atlas)
    return {name: equations for name, equations in found.items() if equations}


def slice_equations(atlas: "Atlas") -> Equations | None:
    """Returns the L2 slice hash on physical addresses if they are known, and otherwise on offsets."""
    if (frames := atlas.l2.sets.frames) is None:
        return offset_slice_equations(atlas)
    with _reporting_damage("slice hash"):
        return building.physical_slice_equations(frames, *_slice_places(atlas))


def offset_slice_equations(atlas: "Atlas") -> Equations | None:
    """Returns the L2 slice hash on offsets in the probed buffer."""
    if (pages := atlas.l2.pages) is None:
        return None
    with _reporting_damage("slice hash"):
        return building.offset_slice_equations(pages, *_slice_places(atlas))


def set_equations(atlas: "Atlas") -> Equations | None:
    index, frames = atlas.l2.sets.index, atlas.l2.sets.frames
    with _reporting_damage("set index"):
        return building.set_equations(index, frames) if index and frames else None


def bank_equations(atlas: "Atlas") -> Equations | None:
    function, frames = bank_function(atlas), atlas.l2.sets.frames
    with _reporting_damage("bank function"):
        return building.bank_equations(function, frames) if function and frames else None


def l1_equations(atlas: "Atlas") -> Equations | None:
    if not atlas.knows(schema.L1_INDEX_BITS):
        return None
    with _reporting_damage("L1 index"):
        slice_masks, set_masks = (
            atlas.map(key).tolist() for key in (schema.L1_SLICE_MASKS, schema.L1_SET_MASKS)
        )
        return building.l1_equations(slice_masks, set_masks, atlas.value(schema.L1_INDEX_BITS))


def physical_address_of(atlas: "Atlas", offsets: ArrayLike) -> NDArray[np.int64]:
    """Returns the physical addresses of offsets in the probed buffer, with -1 where they are unknown."""
    return physical_addresses(atlas.l2.sets.probed_frames, np.asarray(offsets, np.int64))


def locate_physical(atlas: "Atlas", addresses: ArrayLike) -> "Location":
    """Returns the place of physical addresses in L2, with -1 where it is unknown."""
    frames, index = atlas.l2.sets.frames, atlas.l2.sets.index
    if frames is None:
        raise AtlasError(
            "This atlas does not know physical addresses. They are found by the `set_index` probe, which "
            "has not run or was inconclusive. Offsets in the probed buffer can be located without it."
        )
    given = np.asarray(addresses, np.int64)
    known = (given >> PAGE_BITS >= frames.known.start) & (given >> PAGE_BITS < frames.known.stop)
    inside = np.where(known, given, 0)
    pages, unknown = frames.pages(inside >> PAGE_BITS), np.int16(-1)
    slices = frames.hash.slices(inside % PAGE, pages.keys, pages.phases)
    location = atlas.l2.describe(np.where(known, slices, unknown))
    return location._replace(set=np.where(known, index.sets(inside), unknown)) if index else location


def _slice_places(atlas: "Atlas") -> tuple[ArrayLike, ArrayLike]:
    return atlas.map(schema.SLICE_PARTITION), atlas.map(schema.SLICE_FBP)


@contextmanager
def _reporting_damage(part: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise AtlasError(f"This atlas's {part} is damaged: {error}.") from error

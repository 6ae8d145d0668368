"""Maps virtual addresses to the slices and sets of an atlas's L1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.xors import looked_up
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_equations import l1_equations
from gematlas.atlas_data.model.l2 import whole_offsets
from gematlas.atlas_data.util.batches import labelled
from gematlas.atlas_data.util.units import LINE, PAGE

if TYPE_CHECKING:
    from gematlas.atlas_data.model.atlas import Atlas


class L1Location(NamedTuple):
    """Arrays in the shape of the addresses asked for; -1 is unknown."""

    slice: NDArray[np.int16]
    set: NDArray[np.int16]
    """The number of the set within its slice."""


@dataclass(frozen=True)
class XorIndex:
    """Bit i of the index is the parity of the address under mask i."""

    masks: Sequence[int]

    def __len__(self) -> int:
        return 1 << len(self.masks)

    def __call__(self, addresses: NDArray[np.int64]) -> NDArray[np.int64]:
        return looked_up(np.asarray(addresses), self.masks).astype(np.int64)

    @cached_property
    def toggles(self) -> NDArray[np.int64]:
        """For each change of index, the smallest offset that makes it when XORed into an address."""
        return LINE * np.unique(self(np.arange(0, PAGE, LINE)), return_index=True)[1]

    @property
    def period(self) -> int:
        """The smallest aligned range of addresses that covers every index."""
        return 1 << int(self.toggles.max()).bit_length()

    def moved(self, addresses: NDArray[np.int64], wanted: ArrayLike) -> NDArray[np.int64]:
        """Returns nearby addresses, in the same pages, that have the wanted index."""
        return np.asarray(addresses ^ self.toggles[self(addresses) ^ np.asarray(wanted)])


class L1:
    def __init__(self, atlas: "Atlas") -> None:
        self._atlas = atlas

    @cached_property
    def index(self) -> XorIndex:
        """The function from a virtual address to slice × sets + set."""
        self._atlas.value(schema.L1_INDEX_BITS)  # Raises the reason if the index is not known.
        return XorIndex([*self._atlas.map(schema.L1_SET_MASKS), *self._atlas.map(schema.L1_SLICE_MASKS)])

    @property
    def default_carve_out(self) -> int:
        """The shared memory that is set aside for a kernel that uses none."""
        atlas = self._atlas
        size = atlas.value(schema.L1_DEFAULT_BYTES)
        unused = atlas.value(schema.L1_UNIFIED_BYTES) - size
        if size != atlas.value_or(schema.L1_TAG_BYTES, None):
            return unused
        # The tags limit this L1, so any carve-out that leaves enough storage gives the same size.
        return max((one for one in atlas.value(schema.L1_CARVE_OUTS) if one <= unused), default=unused)

    def locate(self, addresses: ArrayLike) -> L1Location:
        """Returns the slice and set of virtual addresses, or -1 if they use bits that were not probed."""
        addresses = whole_offsets(addresses)
        bits, sets = self._atlas.value(schema.L1_INDEX_BITS), self._atlas.value(schema.L1_SETS)
        index = labelled(lambda batch: np.where(batch >> bits == 0, self.index(batch), -1), addresses)
        slices = np.asarray(index // np.int16(sets))
        return L1Location(slices, np.where(index < 0, index, index - slices * np.int16(sets)))

    def equations(self) -> list[str]:
        """Returns the slice and set index as lines of text."""
        self._atlas.value(schema.L1_INDEX_BITS)  # Raises the reason if the index is not known.
        equations = l1_equations(self._atlas)
        return equations.text() if equations else []

    def replay(self, lines: Iterable[int]) -> NDArray[np.bool_]:
        """Returns whether each load hits, for lines of one set that starts empty."""
        return self._atlas.caches[schema.L1_CACHE.name].replay(lines)

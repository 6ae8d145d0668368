"""The L1 cache as an atlas knows it: where each virtual address lives, and what a set keeps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.cache.xors import looked_up
from gematlas.atlas_data.model.l2 import whole_offsets
from gematlas.atlas_data.util.batches import labelled
from gematlas.atlas_data.util.units import LINE, PAGE

if TYPE_CHECKING:
    from gematlas.atlas_data.model.atlas import Atlas


class L1Location(NamedTuple):
    """Arrays in the shape of the addresses asked for; -1 is unknown."""

    slice: NDArray[np.int16]
    set: NDArray[np.int16]
    """Counted within the slice."""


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
        """Nearby addresses, in the same pages, that have the wanted index."""
        return np.asarray(addresses ^ self.toggles[self(addresses) ^ np.asarray(wanted)])


class L1:
    def __init__(self, atlas: "Atlas") -> None:
        self._atlas = atlas

    @cached_property
    def index(self) -> XorIndex:
        """Virtual address to slice × sets + set."""
        self._atlas.value("l1.index_bits")
        masks = [*self._atlas.map("l1_index", "set_masks"), *self._atlas.map("l1_index", "slice_masks")]
        return XorIndex(masks)

    def locate(self, addresses: ArrayLike) -> L1Location:
        """Where these virtual addresses live. Those with bits that the probe could not reach are unknown."""
        addresses, bits, sets = (
            whole_offsets(addresses),
            *map(self._atlas.value, ("l1.index_bits", "l1.sets")),
        )
        index = labelled(lambda batch: np.where(batch >> bits == 0, self.index(batch), -1), addresses)
        slices = np.asarray(index // np.int16(sets))
        return L1Location(slices, np.where(index < 0, index, index - slices * np.int16(sets)))

    def equations(self) -> list[str]:
        def equation(name: str, bit: int, mask: int) -> str:
            return f"{name}[{bit}] = " + " ^ ".join(
                f"a{n}" for n in range(mask.bit_length()) if mask >> n & 1
            )

        return [
            equation(name, bit, mask)
            for name in ("slice", "set")
            for bit, mask in enumerate(self._atlas.map("l1_index", f"{name}_masks").tolist())
        ]

    def replay(self, lines: Iterable[int]) -> NDArray[np.bool_]:
        """Whether each load hits, for lines of one set that starts empty."""
        return policy_named(self._atlas.value("l1.policy"), self._atlas.value("l1.ways")).replay(lines)

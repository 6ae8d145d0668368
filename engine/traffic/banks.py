"""Counts the reads of each DRAM bank."""

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.dram import bank_function
from gematlas.atlas_data.util.units import LINE, PAGE, SECTOR
from gematlas.engine.caches.records import Records
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.page_table import PageTable


class BankLoad:
    def __init__(self, hierarchy: Hierarchy, pages: PageTable) -> None:
        self._function, self._pages, self._sets = bank_function(hierarchy.atlas), pages, hierarchy.l2.sets
        banks = hierarchy.atlas.value(schema.DRAM_BANKS) if self._function else 0
        self.bytes = np.zeros((hierarchy.slices, banks), np.int64)
        """Slice × bank. It has no columns if the bank of some read is not known."""

    def add(self, requests: Records) -> None:
        if self._function is None or not self.bytes.size:
            return
        reads = np.flatnonzero(requests["fetched"])
        physical, known = self._pages.physical(requests["address"][reads] // LINE), self._function.frames
        if ((physical < known.start * PAGE) | (physical >= known.stop * PAGE)).any():
            self.bytes = self.bytes[:, :0]
            return
        banks = requests["home_set"][reads] // self._sets * self.bytes.shape[1] + self._function.banks(
            physical
        )
        sectors = np.bincount(banks, np.bitwise_count(requests["fetched"][reads]), self.bytes.size)
        self.bytes += SECTOR * sectors.astype(np.int64).reshape(self.bytes.shape)

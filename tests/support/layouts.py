"""A hand-made atlas whose hashes are simple enough to work out collisions on paper.

L2 slices: address bits 8^12, 10^13 and 11^15. L2 sets: bits 7 and 9. L1: bits 7^12, 8 and 9^13.
"""

import numpy as np

from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.set_index import LocalAddress, Parity, SetIndex
from gematlas.atlas_data.model.hash_maps import frame_maps, set_index_maps
from gematlas.atlas_data.model.record import Record
from tests.app.views.wired import HASH, changed, found, wired

SET_INDEX = SetIndex(LocalAddress(7, 1), (Parity(0, 0x80), Parity(0, 0x200)))


def hashed(set_index=SET_INDEX, **card):
    atlas = changed(wired(**card), "l1_index", findings={"l1.ways": found(4)})
    if set_index is None:
        return atlas
    frames = Frames(HASH, np.array([0x100, 0x400, 0x800, *[0] * 9]), 0, 0, range(4096), True)
    maps = set_index_maps(set_index) | frame_maps(frames)
    return atlas.with_record(Record("set_index", {"l2.set_index": found(set_index.formula())}, maps=maps))

"""How fast the twin moves data: at the pace of the narrowest part on the way."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.device import Stream
from gematlas.engine.devices.twin.blueprint import Blueprint


def l2_load(blueprint: Blueprint, stream: Stream) -> float:
    """How full the stream makes the fullest partition, which holds its own lines and its SMs' copies."""
    l2 = blueprint.l2
    partitions = l2.slice_partition.max() + 1
    capacity = len(l2.slice_partition) * l2.sets * l2.policy.ways * LINE / partitions
    readers = np.bincount(blueprint.sm_partition[stream.sms]).max() / len(stream.sms)
    copies = (
        0 if stream.op is Op.STORE or (l2.copy_slice < 0).all() else readers * (partitions - 1) / partitions
    )
    return float(stream.footprint * (1 / partitions + copies) / capacity)


def bytes_per_cycle(blueprint: Blueprint, stream: Stream, slices: NDArray[np.integer] | None) -> float:
    """`slices` are those that the stream's lines lie in, if not all."""
    rates, sms = blueprint.rates, len(stream.sms)
    if stream.op is Op.SHARED:
        return sms * (rates.shared_write if stream.writes_shared else rates.shared_read)
    if stream.op is Op.LOAD_L1 and stream.footprint <= sms * blueprint.l1.data_bytes(stream.carve_out):
        return sms * rates.l1_read
    misses = stream.warm and l2_load(blueprint, stream) > 1
    if stream.op is Op.STORE:
        return min(sms * rates.sm_write, rates.dram_write if misses else rates.l2_write)
    # An SM has only so many loads in flight, so a longer way slows it.
    latencies = blueprint.latencies
    slowdown = 1 + misses * latencies.near_miss_extra / float(latencies.load.mean())
    per_gpc = np.minimum(np.bincount(blueprint.sm_gpc[stream.sms]) * rates.sm_read / slowdown, rates.gpc_read)
    sides = blueprint.l2.slice_partition if slices is None else blueprint.l2.slice_partition[slices]
    limits = [per_gpc.sum(), len(sides) * rates.slice_read, rates.dram_read if misses else rates.l2_read]
    if not stream.warm and not np.isin(sides, blueprint.sm_partition[stream.sms]).any():
        limits.append(rates.partition_read)  # no copies yet, so every line crosses
    return float(min(limits))

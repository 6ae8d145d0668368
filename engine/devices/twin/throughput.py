"""The twin moves data at the rate of the slowest part on the way."""

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.device import Stream
from gematlas.engine.devices.twin.blueprint import Blueprint


def l2_load(blueprint: Blueprint, stream: Stream) -> float:
    """Returns the stream's footprint as a multiple of what L2 can hold of it.

    A line that is read again and again ends up in its reader's partition alone, as a home line or a copy.
    A line that does not fit there still hits at its home, so the whole of L2 counts for a few SMs too.
    """
    l2 = blueprint.l2
    load = stream.footprint / (len(l2.slice_partition) * l2.sets * l2.policy.ways * LINE)
    readers = np.bincount(blueprint.sm_partition[stream.sms], minlength=l2.partitions)
    if stream.op is Op.STORE or not readers.all():
        return load
    if (measured := blueprint.rates.l2_stream_bytes) and len(stream.sms) == blueprint.card.sms:
        return stream.footprint / measured
    if (l2.copy_slice < 0).all():
        return load
    return float(load * readers.max() / readers.mean())


def bytes_per_cycle(blueprint: Blueprint, stream: Stream, slices: NDArray[np.integer] | None) -> float:
    """Returns the rate of a stream whose lines lie in these slices, or in all if `slices` is None."""
    rates, sms = blueprint.rates, len(stream.sms)
    if stream.op is Op.SHARED:
        return sms * (rates.shared_write if stream.writes_shared else rates.shared_read)
    if stream.op is Op.LOAD_L1 and stream.footprint <= sms * blueprint.l1.data_bytes(stream.carve_out):
        return sms * rates.l1_read
    misses = stream.warm and l2_load(blueprint, stream) > 1
    if stream.op is Op.STORE:
        return min(sms * rates.sm_write, rates.dram_write if misses else rates.l2_write)
    sm_rate, latencies = rates.sm_read, blueprint.latencies
    if misses:
        # An SM has only so many loads in flight, so a longer latency lowers its rate.
        sm_rate = rates.sm_dram_read or sm_rate / (
            1 + latencies.near_miss_extra / float(latencies.load.mean())
        )
    per_gpc = np.minimum(np.bincount(blueprint.sm_gpc[stream.sms]) * sm_rate, rates.gpc_read)
    homes = blueprint.l2.slice_partition if slices is None else blueprint.l2.slice_partition[slices]
    limits = [per_gpc.sum(), len(homes) * rates.slice_read, rates.dram_read if misses else rates.l2_read]
    if not stream.warm and not np.isin(homes, blueprint.sm_partition[stream.sms]).any():
        limits.append(rates.partition_read)  # There are no copies yet, so every line crosses.
    return float(min(limits))

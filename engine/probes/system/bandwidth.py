"""Read and write bandwidth of each level.

One SM alone measures shared memory and L1. For L2 and DRAM, every SM streams over lines of its own. The L2
footprint fits together with its copies, and the DRAM footprint is many times too large for L2.
"""

from dataclasses import dataclass, replace

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.device import STREAM_BLOCK, STREAM_ROUND, Stream
from gematlas.engine.measure.context import ProbeContext, transfer_table
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, declared_findings, parameter
from gematlas.engine.measure.samples import rate

_METHODS = {
    schema.SHARED_READ_BANDWIDTH: "One SM's 16-byte loads from shared memory, free of bank conflicts.",
    schema.SHARED_WRITE_BANDWIDTH: "One SM's 16-byte stores to shared memory, free of bank conflicts.",
    schema.L1_READ_BANDWIDTH: "One SM's 16-byte loads that hit L1.",
    schema.L1_WRITE_BANDWIDTH: "One SM's 16-byte stores, which go through L1 on to L2.",
    schema.L2_READ_BANDWIDTH: "All SMs' loads past L1, over up to a third of L2, in several places.",
    schema.L2_WRITE_BANDWIDTH: "All SMs' stores, over up to a third of L2, in several places.",
    schema.DRAM_READ_BANDWIDTH: "All SMs' loads, over many times L2.",
    schema.DRAM_WRITE_BANDWIDTH: "All SMs' stores, over many times L2.",
}


@dataclass(frozen=True)
class Settings:
    repeats: int = parameter(9, 3, 99, "Timed runs of each stream")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    one, l2_bytes = context.sms[:1], context.device.card.l2_bytes
    # With whole rounds, no SM has the same line in flight twice, which L2 would answer in one reply.
    fitting = l2_bytes // 3 - l2_bytes // 3 % (STREAM_ROUND * len(context.sms)) or l2_bytes // 3
    shared = context.sustained(Op.SHARED, one, STREAM_BLOCK)
    streams = {
        schema.SHARED_READ_BANDWIDTH: shared,
        schema.SHARED_WRITE_BANDWIDTH: replace(shared, writes_shared=True),
        schema.L1_READ_BANDWIDTH: context.sustained(Op.LOAD_L1, one, STREAM_BLOCK),
        schema.L1_WRITE_BANDWIDTH: context.sustained(Op.STORE, one, 16 * STREAM_BLOCK),
        schema.L2_READ_BANDWIDTH: context.sustained(Op.LOAD, context.sms, fitting),
        schema.L2_WRITE_BANDWIDTH: context.sustained(Op.STORE, context.sms, fitting),
        schema.DRAM_READ_BANDWIDTH: context.sustained(Op.LOAD, context.sms, context.buffer.size),
        schema.DRAM_WRITE_BANDWIDTH: context.sustained(Op.STORE, context.sms, context.buffer.size),
    }
    evidence: dict[str, Array] = {}
    for done, (key, stream) in enumerate(streams.items()):
        context.progress(done / len(streams), key.label)
        if key in (schema.L2_READ_BANDWIDTH, schema.L2_WRITE_BANDWIDTH):
            evidence[key] = _at_several_places(context, stream, settings.repeats, _METHODS[key])
        else:
            evidence[key] = context.transfers([stream], settings.repeats, _METHODS[key])
    return evidence


def _at_several_places(context: ProbeContext, stream: Stream, repeats: int, description: str) -> Array:
    """Repeats a stream across the buffer, since L2's rate depends on the pages by a few per cent."""
    whole = context.buffer
    starts = PAGE * np.linspace(0, (whole.size - stream.footprint) // PAGE, repeats).astype(int)
    places = [replace(whole, address=whole.address + at, size=whole.size - at) for at in starts.tolist()]
    # The first run in each place clears out the lines of the place before.
    return transfer_table([[context.device.stream(place, [stream] * 2)[1] for place in places]], description)


def infer(evidence: Evidence, known: Atlas) -> Result:
    return Result({key: rate(evidence[key], key.unit, method, str(key)) for key, method in _METHODS.items()})


PROBE = Probe(
    name="bandwidth",
    title="Bandwidth",
    summary="Read and write bandwidth of shared memory, L1, L2 and DRAM.",
    needs=(),
    finds=declared_findings("bandwidth"),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"quick": {}},
    seconds=Seconds(card=0.1, twin=0.1),
)

"""Read and write bandwidth of each level.

One SM alone gives shared memory and L1. All SMs, each over lines of its own, give L2 on a footprint that fits
beside its copies, and DRAM on one many times too large.
"""

from dataclasses import dataclass, replace

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.device import STREAM_BLOCK, STREAM_ROUND, Stream
from gematlas.engine.measure.context import ProbeContext, transfer_table
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.measure.samples import rate

_PER_SM, _PER_CARD = "B/cycle/SM", "GB/s"
_FINDINGS = {
    "shared.bandwidth.read": (_PER_SM, "One SM's 16-byte loads from shared memory, free of bank conflicts."),
    "shared.bandwidth.write": (_PER_SM, "One SM's 16-byte stores to shared memory, free of bank conflicts."),
    "l1.bandwidth.read": (_PER_SM, "One SM's 16-byte loads that hit L1."),
    "l1.bandwidth.write": (_PER_SM, "One SM's 16-byte stores, which go through L1 on to L2."),
    "l2.bandwidth.read": (_PER_CARD, "All SMs' loads past L1, over up to a third of L2, in several places."),
    "l2.bandwidth.write": (_PER_CARD, "All SMs' stores, over up to a third of L2, in several places."),
    "dram.bandwidth.read": (_PER_CARD, "All SMs' loads, over many times L2."),
    "dram.bandwidth.write": (_PER_CARD, "All SMs' stores, over many times L2."),
}


@dataclass(frozen=True)
class Settings:
    repeats: int = parameter(9, 3, 99, "Timed runs of each stream")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    one, l2_bytes = context.sms[:1], context.device.card.l2_bytes
    # Whole rounds where they fit, lest an SM have one line in flight twice and L2 answer both at once.
    fitting = l2_bytes // 3 - l2_bytes // 3 % (STREAM_ROUND * len(context.sms)) or l2_bytes // 3
    shared = context.sustained(Op.SHARED, one, STREAM_BLOCK)
    streams = {
        "shared.bandwidth.read": shared,
        "shared.bandwidth.write": replace(shared, writes_shared=True),
        "l1.bandwidth.read": context.sustained(Op.LOAD_L1, one, STREAM_BLOCK),
        "l1.bandwidth.write": context.sustained(Op.STORE, one, 16 * STREAM_BLOCK),
        "l2.bandwidth.read": context.sustained(Op.LOAD, context.sms, fitting),
        "l2.bandwidth.write": context.sustained(Op.STORE, context.sms, fitting),
        "dram.bandwidth.read": context.sustained(Op.LOAD, context.sms, context.buffer.size),
        "dram.bandwidth.write": context.sustained(Op.STORE, context.sms, context.buffer.size),
    }
    evidence = {}
    for done, (key, stream) in enumerate(streams.items()):
        context.progress(done / len(streams), key)
        if key.startswith("l2."):
            evidence[key] = _at_several_places(context, stream, settings.repeats, _FINDINGS[key][1])
        else:
            evidence[key] = context.transfers([stream], settings.repeats, _FINDINGS[key][1])
    return evidence


def _at_several_places(context: ProbeContext, stream: Stream, repeats: int, description: str) -> Array:
    """L2's rate depends by some per cent on the pages used, and the spread should show that."""
    whole = context.buffer
    starts = PAGE * np.linspace(0, (whole.size - stream.footprint) // PAGE, repeats).astype(int)
    places = [replace(whole, address=whole.address + at, size=whole.size - at) for at in starts.tolist()]
    # The first run in each place clears out the lines of the place before.
    return transfer_table([[context.device.stream(place, [stream] * 2)[1] for place in places]], description)


def infer(evidence: Evidence, known: Atlas) -> Result:
    return Result({key: rate(evidence[key], unit, method, key) for key, (unit, method) in _FINDINGS.items()})


PROBE = Probe(
    name="bandwidth",
    title="Bandwidth",
    summary="Read and write bandwidth of shared memory, L1, L2 and DRAM.",
    needs=(),
    finds=tuple(_FINDINGS),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"quick": {}},
    seconds=Seconds(card=0.1, twin=0.1),
)

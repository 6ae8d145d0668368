"""Trace files of made-up kernels, with the labels and counters that `trace-operators` gives."""

from dataclasses import replace

import numpy as np

from gematlas.atlas_data.traces.instructions.model import Counters
from gematlas.atlas_data.traces.kernel import Access, Instruction, Requests
from gematlas.atlas_data.traces.writing import Segments, TraceWriter, pack_batch
from tests.support.made_up_sass import BASE, copy_kernel

_ACCESSES = (Instruction(16, "LDG.E", Access.LOAD), Instruction(48, "STG.E", Access.STORE))


def counted_copy(label="", blocks=2, cycles=2000, **options):
    """A kernel that reads 8 sectors in each block, and writes 8. With `cycles=None` it has no counters."""
    kernel, warps = copy_kernel(blocks=blocks, **options), 2 * blocks
    recording = replace(kernel.recording, label=label)
    if cycles:
        counters = Counters(cycles, 1980, 256 * blocks, 0, 0, 8 * blocks, 8 * blocks, 5 * warps)
        recording = replace(recording, counters=counters, executions=np.full(5, warps))
    return replace(kernel, recording=recording, instructions=_ACCESSES)


def write_trace(path, *kernels, card="Test card", identity="0123456789abcdef"):
    writer = TraceWriter(path)
    for number, kernel in enumerate(kernels):
        warp, store = np.divmod(np.arange(4 * kernel.grid[0]), 2)
        columns = BASE // 128 + warp + (store << 13), 15, 128, store, warp % 2, 0
        kinds = np.int64, np.uint8, np.uint8, np.uint16, np.uint8, np.int32
        requests = Requests._make(np.full(len(warp), *each) for each in zip(columns, kinds, strict=True))
        writer.add_batch(segments := Segments(), pack_batch(requests, warp // 2, warp // 2))
        writer.add_kernel(kernel, segments)
        if kernel.recording:
            writer.add_recording(number, kernel.recording)
    program = {"command": ["python", "made_up.py"], "notes": [], "libraries": ["torch 2.1", "triton 3.0"]}
    writer.close({"card": card, "card_identity": identity, **program})
    return path

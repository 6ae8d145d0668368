"""Shows how the L2 read bandwidth of a card depends on the way in which it is measured.

    python benchmarks/l2_read_rate.py

The `bandwidth` probe gives every SM the same number of bytes, on lines of its own, and loads past L1. Other
benchmarks let the hardware hand out small blocks, let SMs share lines, or load through L1. This script times
one kernel with each of these choices, on a third of L2, and prints the probe's own figure beside them.
"""

from itertools import product

import cupy
import numpy as np

from gematlas.engine.devices.opening import open_device
from gematlas.engine.run.runner import run_probes

THREADS, IN_FLIGHT, VECTOR_BYTES = 1024, 8, 16
TILE_BYTES = THREADS * IN_FLIGHT * VECTOR_BYTES
TILES_PER_SM, REPEATS = 1024, 7
LOADS = {"past L1": "ld.relaxed.gpu.global", "through L1": "ld.global.ca"}
SOURCE = """
extern "C" __global__ void __launch_bounds__(1024) read(
    const uint4* data, unsigned tiles, unsigned rounds, unsigned hop, unsigned* sink) {
  unsigned seen = 0, tile = blockIdx.x % tiles;
  for (unsigned round = 0; round < rounds; round++, tile = (tile + hop) % tiles) {
    uint4 v[8];
#pragma unroll
    for (int i = 0; i < 8; i++)
      asm volatile("LOAD.v4.u32 {%0,%1,%2,%3}, [%4];"
                   : "=r"(v[i].x), "=r"(v[i].y), "=r"(v[i].z), "=r"(v[i].w)
                   : "l"(data + (tile * 8 + i) * 1024 + threadIdx.x));
#pragma unroll
    for (int i = 0; i < 8; i++) seen |= v[i].x ^ v[i].y ^ v[i].z ^ v[i].w;
  }
  if (seen == 0x5EED) *sink = seen;
}
"""


def gigabytes_per_second(
    kernel: cupy.RawKernel, data: cupy.ndarray, blocks: int, rounds: int, hop: int
) -> float:
    """Each block reads `rounds` tiles that lie `hop` tiles apart. The result is the median of the repeats."""
    arguments = (data, *map(np.uint32, (data.nbytes // TILE_BYTES, rounds, hop)), cupy.zeros(1, np.uint32))
    events = [cupy.cuda.Event() for _ in range(REPEATS + 1)]
    for event in events:
        kernel((blocks,), (THREADS,), arguments)
        event.record()
    events[-1].synchronize()
    milliseconds = np.median(list(map(cupy.cuda.get_elapsed_time, events[:-1], events[1:])))
    return float(blocks * rounds * TILE_BYTES / milliseconds / 1e6)


def main() -> None:
    device = open_device("cuda:0")
    card, atlas = device.card, run_probes(device, ["bandwidth"])
    print(f"{card.title}: the probe finds {atlas.value('l2.bandwidth.read'):.0f} GB/s")
    tiles = max(card.l2_bytes // 3 // TILE_BYTES // card.sms, 1) * card.sms
    words = tiles * TILE_BYTES // 4
    contents = {
        "random": cupy.asarray(np.random.default_rng(0).integers(1 << 32, size=words, dtype=np.uint32)),
        "constant": cupy.asarray(np.ones(words, np.uint32)),
    }
    splits = {
        "equal work, own lines": (card.sms, TILES_PER_SM, card.sms),
        "equal work, shared lines": (card.sms, TILES_PER_SM, 7),
        "single tiles, shared lines": (card.sms * TILES_PER_SM, 1, 0),
        "small blocks, shared lines": (card.sms * TILES_PER_SM // 8, 8, 7),
    }
    print(f"{'Load':12}{'Data':10}{'Work':28}{'GB/s':>8}")
    for load, instruction in LOADS.items():
        kernel = cupy.RawKernel(SOURCE.replace("LOAD", instruction), "read")
        for content, split in product(contents, splits):
            # An SM's own lines fit in its L1, so that case would not measure L2.
            if load != "through L1" or "shared" in split:
                rate = gigabytes_per_second(kernel, contents[content], *splits[split])
                print(f"{load:12}{content:10}{split:28}{rate:8.0f}")


if __name__ == "__main__":
    main()

"""The terms that the program and its manual use. The window's Help and the glossary page both show these."""

from typing import NamedTuple


class Term(NamedTuple):
    name: str
    definition: str


_DEFINITIONS = {
    "Accel-Sim": "A cycle-level GPU simulator built on GPGPU-Sim. GemAtlas exports configs for it.",
    "Atlas": "One card's findings and their evidence, stored in one HDF5 file.",
    "Bank": "A part of DRAM that keeps one row open at a time. Each L2 slice has its own banks behind it.",
    "Carve-out": "The part of an SM's storage that serves as shared memory. The rest holds L1's data.",
    "Copy": "A far line that is also cached in the reader's own partition, which makes the next read faster.",
    "Eviction set": "Enough lines of one cache set to evict another line of that set.",
    "Evidence": "The raw timings from which a finding was inferred.",
    "FBP": "Frame buffer partition: a group of L2 slices with the memory controller behind them.",
    "Fill": "The bytes that one miss fetches. It can be more than a sector and less than a line.",
    "Finding": "One fact about a card, with its unit, status and method, under a key such as l2.ways.",
    "Footprint": "The size of the data that a kernel works on; also called its working set.",
    "Frame": "The physical number of a 2 MiB page. CUDA hides it, so it is inferred from the slice hash.",
    "GCC": "The cache for constants and instructions that all SMs of a GPC share.",
    "GPC": "Graphics processing cluster: a group of SMs that share a port to L2.",
    "Held out": "Not used for fitting. Hashes, policies and configs are scored on held-out data.",
    "Home": "The L2 slice to which the slice hash assigns an address.",
    "Hypothetical": "Set by an edit, or derived from one. No card was measured for it.",
    "Inconclusive": "The status of a finding that the evidence did not decide. It has a reason and no value.",
    "Knee": "The footprint at which a curve of latency or bandwidth leaves one cache's level.",
    "Line": "The block of addresses that takes one way of a cache set and is evicted as a whole.",
    "Map": "An array that a probe infers, such as the GPC of each SM or a latency curve.",
    "MAPE": "Mean absolute percentage error. Here it compares simulated with measured cycles.",
    "Mask": "A number whose set bits select address bits. Their XOR, or parity, gives one bit of a hash.",
    "Near and far": "A line is near an SM if its home is in that SM's partition. Otherwise it is far.",
    "Offset": "A byte position within one buffer. Its low 21 bits equal those of the physical address.",
    "Partition": "A part of a large GPU, usually a half, with its own GPCs and L2 slices. Crossing is slow.",
    "Physical address": "An address in device memory. It decides a line's L2 slice, set and DRAM bank.",
    "Plug-in": "A library that adds the measured hashes, policies and partitions to Accel-Sim.",
    "Pointer chase": "A series of loads in which each one returns the address of the next.",
    "Probe": "One experiment on a card, together with the inference that turns its timings into findings.",
    "Refresh": "The regular pause in which a DRAM bank restores its data and serves no access.",
    "Replacement policy": "The rule that chooses which line of a full set to evict, such as LRU.",
    "Row conflict": "Two accesses that need different rows of one DRAM bank, so that the second must wait.",
    "Sector": "The smallest part of a line that can be valid on its own, usually 32 bytes.",
    "Set": "The group of ways in which a cache can hold a given line. The set index selects it.",
    "Set-aside": "The part of L2 that the driver reserves for persisting, or evict-last, lines.",
    "Slice": "An independent part of a cache, with its own sets and bandwidth.",
    "Slice hash": "The function that maps a physical address to its L2 slice.",
    "Slice-local address": "The position of an address within the memory of its own L2 slice, written q. "
    "The set index and the DRAM bank are computed from it.",
    "SM": "Streaming multiprocessor: the core that runs thread blocks, with its own L1 and shared memory.",
    "Study": "A comparison of a simulator's cycles with the card's over fixed operators or workloads.",
    "Sub-partition": "A quarter of an SM, with its own warp scheduler and L0 caches.",
    "TLB": "Translation lookaside buffer: a cache of page translations. Its reach is what it covers.",
    "TPC": "Texture processing cluster: a pair of SMs.",
    "Trace": "A recording of the memory accesses, and optionally the instructions, of a program's kernels.",
    "Twin": "A software model of the card in an atlas. Probes run on it without a GPU, and the results are "
    "marked simulated.",
    "Virtual address": "The value of a pointer in a kernel. It decides a line's L1 slice and set.",
    "Way": "One place for a line in a set. The number of ways is the cache's associativity.",
    "Window": "In the slice hash, an aligned block of addresses. Its number is divided by the period.",
}
GLOSSARY = tuple(Term(*entry) for entry in _DEFINITIONS.items())


def define(name: str) -> str:
    """Returns the definition of a term, whatever its capitalisation."""
    return {term.name.lower(): term.definition for term in GLOSSARY}[name.lower()]

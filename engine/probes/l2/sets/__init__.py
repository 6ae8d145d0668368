"""Finds L2's geometry, its sets and the function that sends an address to its set.

All experiments work inside one slice, from the SM nearest to it. `tester` runs eviction tests there,
`eviction_sets` reduces a pool of lines to a minimal eviction set, `scans` is its fast path under LRU, and
`sorting` assigns all lines to their sets. Three probes build on them: `geometry`, `sets` and `set_index`. The
first two need no slice hash, because they can label lines by timing. The last one needs physical addresses,
which `frame_fit` takes from the hash.
"""

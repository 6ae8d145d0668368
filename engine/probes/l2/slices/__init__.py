"""Finds the hash that sends a physical address to its L2 slice.

The hash has the form `slice = table[r][(step × w + Σ weight[i] × x[i]) mod period]`. `r` and the `x[i]` are
XORs of address bits, and `w` numbers the address's *window*, an aligned block of 128 KiB on an H100. Each row
of the table is a *ring* of slices that successive windows rotate through. A program cannot see physical
addresses, but a 2 MiB page's address does only two things to the hash: it XORs a constant into the offsets,
the page's *key*, and it advances the rotation, the page's *phase*. The probe, `slice_hash`, works in four
steps:

1. `labelling` finds the slice of every line of a few pages by timing.
2. `hash_fit` recovers the masks, the period and the table from those labels, and `hash_factors` reduces the
   table to its smallest form.
3. `page_fit` finds the key and phase of any other page from 64 timed lines, its *anchors*. Along physically
   contiguous pages, it then reads the masks' bits above the page from the keys.
4. `checks` times fresh lines of a second allocation, and `hash_score` scores the hash on them.

Afterwards, `mapping` applies a known hash to live memory, and `counters` checks it against Nsight Compute.
`SliceHash` and `PageMap`, in `atlas_data/cache`, evaluate the hash.
"""

"""Finds L2's replacement policy, and the coherence rules between its partitions.

`set_pair` runs access sequences in one set and in the far set that holds its copies, which `copies` finds.
`outcomes` tells from each latency where the access was served, and `rule_fit` fits the cache model's rules to
those outcomes. The probes are `replacement`, `coherence` and `copy_sets`.
"""

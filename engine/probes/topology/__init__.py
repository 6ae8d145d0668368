"""Finds how SMs group into TPCs, GPCs and partitions, and how lines group into L2 slices and FBPs.

The probes are in `topology` and `slices`. The other modules hold their experiments and fits.
"""

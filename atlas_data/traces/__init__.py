"""Kernels as the memory accesses that they make, and the trace files that hold them."""

"""L2's geometry, eviction sets and set index."""

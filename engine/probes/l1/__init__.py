"""L1's geometry, capacity, policy and cache operators."""

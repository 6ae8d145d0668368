"""The mathematics of caches: policies, hashes, GF(2) and access sequences."""

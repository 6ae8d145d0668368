"""Eviction sets: finding them, and sorting lines into sets with them."""

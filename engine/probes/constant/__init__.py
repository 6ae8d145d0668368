"""The constant and instruction caches."""

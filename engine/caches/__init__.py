"""The compiled cache model, and its Numba glue."""

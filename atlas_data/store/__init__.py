"""Atlases as HDF5 files, and the bundled atlases."""

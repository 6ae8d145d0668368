"""Runs a kernel's accesses through the caches of an atlas, and says where the traffic comes from."""

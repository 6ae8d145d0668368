"""Devices, probes and inference."""

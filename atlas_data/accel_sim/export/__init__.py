"""Configs for Accel-Sim."""

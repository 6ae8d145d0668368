"""Accel-Sim configs: writing them from an atlas, and checking them."""

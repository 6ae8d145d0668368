"""Writes Accel-Sim configs from an atlas, checks configs, and packs them for a colleague."""

"""Finds the user's Accel-Sim 1.x, compiles the plug-in for it, and runs it."""

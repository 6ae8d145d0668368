"""Writes recorded kernels as SASS traces that an unmodified Accel-Sim 1.x runs."""

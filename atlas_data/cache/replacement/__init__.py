"""The families of replacement policies, one module each.

A family says what a hit and a fill do, and finds a victim. These are plain functions in the subset of Python
that Numba compiles: an atlas calls them as they are, and the engine compiles the same ones.
"""

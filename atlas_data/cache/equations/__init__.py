"""The address hashes as equations that can be printed, exported as code and worked through by hand.

`steps` defines the equations, `building` derives them from the fitted hashes, and `printing` writes them as
Python, C and LaTeX. `gematlas.atlas_data.model.hash_equations` gives those of an atlas.
"""

"""CUDA sources, compiled at run time for the card found."""

"""The CUDA device and the twin."""

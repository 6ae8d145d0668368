"""The CUDA device: kernels compiled, audited and launched through CuPy."""

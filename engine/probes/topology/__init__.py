"""Which SMs and which L2 slices belong together."""

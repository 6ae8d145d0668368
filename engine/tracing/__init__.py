"""Recording the kernels of an unmodified Python program. docs/methods/tracing.md describes the method."""

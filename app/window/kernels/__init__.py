"""The Kernels section: the memory traffic of a traced kernel or a pattern, and a tensor's layout."""

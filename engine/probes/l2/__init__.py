"""L2: the slice of an address, its set, and what a set keeps."""

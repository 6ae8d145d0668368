"""Where the lines of a tensor fall in the caches, and the padding that spreads them."""

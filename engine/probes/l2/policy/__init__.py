"""L2's replacement policy, and coherence between its partitions."""

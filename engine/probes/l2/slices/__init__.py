"""The hash that sends an address to its L2 slice."""

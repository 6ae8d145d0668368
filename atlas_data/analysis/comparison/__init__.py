"""How two cards differ, and where they only seem to."""

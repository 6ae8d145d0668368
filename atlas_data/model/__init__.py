"""An atlas in memory: its findings, their schema, and the caches as users see them."""

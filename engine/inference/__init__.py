"""Pure functions from raw measurements to structure."""

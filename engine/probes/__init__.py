"""One module for each probe."""

"""What can be worked out from atlases alone: layouts and comparisons."""

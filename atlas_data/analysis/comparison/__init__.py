"""Compares two cards, and tells real differences from noise and from other numbering."""

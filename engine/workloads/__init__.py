"""Workloads that run on a card and in a simulator from one source, and their cycles on the card."""

"""Latency, bandwidth, links and TLBs across the hierarchy."""

"""What all probes share: their context, statistics, policy search and group elimination."""

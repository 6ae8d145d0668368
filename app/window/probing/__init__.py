"""The page that runs probes."""

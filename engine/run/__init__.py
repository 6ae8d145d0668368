"""Planning and running probes, checks and replays."""

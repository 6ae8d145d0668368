"""Changes to a kernel or a pattern, and what the traffic model says that each would save."""

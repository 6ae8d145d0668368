"""The tabs that show the results for one kernel."""

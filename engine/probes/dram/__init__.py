"""DRAM's banks, rows and refresh."""

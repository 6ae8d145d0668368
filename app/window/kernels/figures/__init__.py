"""The figures of a kernel's traffic. Each draws a finished result, and runs no model."""

"""Runs the accuracy study, which simulates workloads and traces under the config of each step."""

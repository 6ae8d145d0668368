"""The pages that take an atlas to a simulator: hand-over, export, config check and accuracy."""

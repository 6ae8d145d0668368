"""The pages that show views."""

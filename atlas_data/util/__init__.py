"""Errors, units, text and files. Nothing here knows an atlas."""

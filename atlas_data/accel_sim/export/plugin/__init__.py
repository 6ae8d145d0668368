"""Writes gematlas.params, which the plug-in under resources/plugin reads."""

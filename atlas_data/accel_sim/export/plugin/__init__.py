"""gematlas.params: what the plug-in under resources/plugin reads."""

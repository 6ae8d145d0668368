"""The twin: a software device that behaves as a blueprint says."""

from gematlas.engine.devices.twin.device import Twin

__all__ = ["Twin"]

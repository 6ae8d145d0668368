"""Reads an Accel-Sim config as the simulator would, and explains by line what will go wrong."""

from gematlas.atlas_data.accel_sim.check.catalogue import Dialect
from gematlas.atlas_data.accel_sim.check.checking import Report, check_files, check_text
from gematlas.atlas_data.accel_sim.check.problems import ConfigError, Problem, Severity

__all__ = ["ConfigError", "Dialect", "Problem", "Report", "Severity", "check_files", "check_text"]

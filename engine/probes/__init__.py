"""A folder for each part of the GPU, with its probes, experiments, fits and checks."""

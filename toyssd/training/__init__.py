"""Training: from a config and a dataset to a run directory."""

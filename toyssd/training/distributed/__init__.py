"""Data-parallel training over several processes and machines."""

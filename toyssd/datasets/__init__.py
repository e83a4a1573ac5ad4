"""Datasets: discover annotations, read them, validate them and assign splits."""

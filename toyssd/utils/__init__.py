"""Shared utilities: file I/O, image decoding and resizing, settings validation, progress bars and signals."""

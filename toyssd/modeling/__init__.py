"""The detector that `fast` and `scratch` train, without I/O. Start with ssd.py."""

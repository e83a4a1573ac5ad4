"""The command-line interface: one module per command, and the outputs that only commands write."""

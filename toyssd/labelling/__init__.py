"""Model-assisted annotation: finding annotation errors, selecting images, and writing pre-labels."""

"""Split assignment, and the manifest of the images in each split of a run."""

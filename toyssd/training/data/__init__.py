"""The training input pipeline: batch loader, augmentations and image cache."""

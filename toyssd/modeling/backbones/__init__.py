"""Backbones: each maps an image batch to a list of feature maps, the finest first."""

"""The discovery stage: the files, images, descriptors and image lists of a dataset. It reads no annotations."""

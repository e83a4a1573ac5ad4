"""From images to detections: the predictor, post-processing, tiling, sources and video I/O."""

"""Model evaluation: matching detections to ground truth, metrics, error analysis and reports."""

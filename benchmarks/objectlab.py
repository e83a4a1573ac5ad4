"""The cleanlab baseline of labelling.py. It runs in its own environment, and prints rankings of (image, box) as JSON.

The first has ObjectLab's defaults. The others have lower thresholds, which suit a model that seldom scores 0.95.
"""

import json
import sys
from pathlib import Path

import numpy as np
from cleanlab.object_detection import rank

class_count, images = json.loads(Path(sys.argv[1]).read_text())
labels = [
    {"bboxes": np.reshape(image["boxes"], (-1, 4)), "labels": np.array(image["class_ids"], int)} for image in images
]
predictions = [
    [
        np.reshape(
            [[*box, score] for box, score, predicted_id in image["detections"] if predicted_id == class_id], (-1, 5)
        )
        for class_id in range(class_count)
    ]
    for image in images
]
inputs = {"auxiliary_inputs": rank._get_valid_inputs_for_compute_scores(0.9, labels, predictions)}


def rank_errors(high_threshold: float, low_threshold: float) -> list[tuple[str, list[float]]]:
    overlooked = rank.compute_overlooked_box_scores(high_probability_threshold=high_threshold, **inputs)
    swapped = rank.compute_swap_box_scores(high_probability_threshold=high_threshold, **inputs)
    misplaced = rank.compute_badloc_box_scores(low_probability_threshold=low_threshold, **inputs)
    rows = []
    for image, detections, missing, swaps, moves in zip(images, predictions, overlooked, swapped, misplaced):
        rows += [(score, image["name"], box[:4]) for score, box in zip(missing, np.concatenate(detections).tolist())]
        rows += [(score, image["name"], box) for score, box in zip(np.minimum(swaps, moves), image["boxes"])]
    return [(name, box) for _, name, box in sorted(row for row in rows if row[0] < 1)]


print(
    json.dumps(
        [
            rank_errors(high_threshold, low_threshold)
            for high_threshold, low_threshold in ((0.95, 0.5), (0.7, 0.5), (0.5, 0.3), (0.3, 0.3))
        ]
    )
)

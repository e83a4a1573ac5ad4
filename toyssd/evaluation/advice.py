"""Recommending the next step from the metrics of an evaluation."""

from collections.abc import Mapping, Sequence

import numpy as np

from toyssd.config.schema import MAX_SCALE
from toyssd.evaluation.caveats import MIN_IMAGE_COUNT
from toyssd.evaluation.diagnosis import SIZE_BINS, Recall

MIN_TRAINED_MAP50 = 0.2
MIN_ERROR_COST = 0.02  # in mAP50
MIN_RECALL_GAP = 0.2  # between small objects and the others
MIN_OBJECT_COUNT = 10


def recommend_next_step(
    image_count: int,
    map50: float,
    error_costs: Mapping[str, float],
    recall_by_size: Mapping[str, Recall],
    confusion: np.ndarray,
    classes: Sequence[str],
    side: int | None,
) -> str:
    """Return one or two sentences. The parameters after `image_count` are the attributes of an `Evaluation`."""
    error_type = max(error_costs, key=lambda name: error_costs[name])
    cost = f"{100 * error_costs[error_type]:.0f} points of mAP50"
    if map50 < MIN_TRAINED_MAP50:
        return f"mAP50 is below {MIN_TRAINED_MAP50}. Inspect the annotations with toyssd check, then train for longer."
    if image_count < MIN_IMAGE_COUNT:
        return f"Label more images: {image_count} are too few for error analysis. toyssd prelabel --count selects them."
    if error_costs[error_type] < MIN_ERROR_COST:
        return "No error type costs much mAP50. Test the model on new images; for tighter boxes, train for longer."
    if error_type != "confused" and side and (advice := _recommend_larger_scale(recall_by_size, side)):
        return advice
    misclassified = confusion[:-1, :-1] * ~np.eye(len(classes), dtype=bool)
    if error_type == "confused" and misclassified.any():
        true, predicted = (classes[index] for index in np.unravel_index(misclassified.argmax(), misclassified.shape))
        return (
            f"Confused classes cost {cost}, most often {true} predicted as {predicted}. "
            "Check those annotations with toyssd review, then label more of both."
        )
    most_missed = classes[int(confusion[:-1, -1].argmax())]
    return {
        "missed": f"Missed objects cost {cost}, most often {most_missed}. Label more images that show such objects.",
        "confused": f"Confused classes cost {cost}, at low scores. Train for longer, or label more images.",
        "loose": f"Loose boxes cost {cost}. Check the annotated boxes with toyssd review, then train for longer.",
        "duplicate": f"Duplicate detections cost {cost}. Train for longer, with --set nms_iou=0.4.",
        "background": f"Background false positives cost {cost}. Run toyssd review: if they are real objects, "
        "label them. If not, add images of such backgrounds.",
    }[error_type]


def _recommend_larger_scale(recall_by_size: Mapping[str, Recall], side: int) -> str:
    """Return advice if objects under 32 px have most false negatives and a much lower recall, and else ""."""
    counts = np.zeros((2, 2), int)
    for name, row in recall_by_size.items():
        counts[int(SIZE_BINS[name] > 32)] += row
    small, large = map(Recall._make, counts)
    if small.objects < MIN_OBJECT_COUNT or small.objects - small.found <= large.objects - large.found:
        return ""
    recall = small.found / small.objects
    if recall > (large.found / large.objects if large.objects >= MIN_OBJECT_COUNT else 0.8) - MIN_RECALL_GAP:
        return ""
    scale = min(32 * round(1.5 * side / 32), MAX_SCALE)
    return f"Recall is only {recall:.0%} for objects under 32 px. Enlarge them: train fast with --set scale={scale}."

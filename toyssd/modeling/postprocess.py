"""Box decoding, NMS and box voting in NumPy. backends/onnx/postprocess.onnxtxt is the ONNX equivalent."""

import numpy as np

from toyssd.boxes import apply_box_voting, batched_nms, decode_boxes
from toyssd.modeling.model_info import PredictionOptions

DetectionArrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # xyxy boxes (N, 4), descending scores (N,), class ids (N,)

MIN_SCORE = 0.01  # lower scores are never reported
VOTE_SCORE = 0.1  # a box above this score votes on the coordinates of the boxes with the same top class


def select_detections(scores: np.ndarray, boxes: np.ndarray, options: PredictionOptions) -> DetectionArrays:
    """Apply the threshold, per-class NMS and box voting to the `scores` (A, C) and xyxy `boxes` (A, 4) of one image.

    `options` hold the score threshold, the NMS IoU, the detection limit and the class filter.
    """
    info, is_candidate = options.info, scores >= max(options.info.threshold, MIN_SCORE)
    if options.class_ids is not None:
        is_candidate &= np.isin(np.arange(scores.shape[1]), options.class_ids)
    indices, class_ids = np.nonzero(is_candidate)
    kept = batched_nms(boxes[indices], scores[indices, class_ids], class_ids, info.nms_iou, info.max_detections)
    indices, class_ids = indices[kept], class_ids[kept]
    kept_boxes, top_scores, top_classes = boxes[indices], scores.max(axis=1), scores.argmax(axis=1)
    for class_id in np.unique(top_classes[indices]):
        is_member = top_classes[indices] == class_id
        is_voter = (top_classes == class_id) & (top_scores > VOTE_SCORE)
        if is_voter.any():
            kept_boxes[is_member] = apply_box_voting(kept_boxes[is_member], boxes[is_voter], top_scores[is_voter] ** 2)
    return kept_boxes, scores[indices, class_ids], class_ids


def find_candidate_anchors(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Return the indices of the anchors whose `scores` (A, C) reach `threshold` or are high enough to vote."""
    min_score = min(max(threshold, MIN_SCORE), VOTE_SCORE)
    return np.unique(np.flatnonzero(scores >= min_score) // scores.shape[1])


def postprocess_outputs(
    scores: np.ndarray, offsets: np.ndarray, anchors: np.ndarray, options: PredictionOptions
) -> DetectionArrays:
    """Decode the candidates among `offsets` (A, 4) and normalized xyxy `anchors` (A, 4), then `select_detections`.

    `scores` (A, C) and `options` are passed on to it.
    """
    indices = find_candidate_anchors(scores, options.info.threshold)
    indices = indices[np.isfinite(offsets[indices]).all(axis=1)]
    boxes = decode_boxes(offsets[indices].clip(-100, 100), anchors[indices]).clip(0, 1).astype(np.float32)
    return select_detections(scores[indices], boxes, options)

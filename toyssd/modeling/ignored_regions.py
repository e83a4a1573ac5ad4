"""Excluding crowd regions and other unlabelled objects from the class loss, so that they do not train as background."""

from collections.abc import Sequence

import numpy as np

from toyssd._runtime import Tensor, nd

IGNORED_CLASS = -2  # the class id of a label row that marks an ignored region; -1 is padding
BACKGROUND_LOGIT = 20  # the cross-entropy of an anchor with this background logit is 0 in float32


def find_ignored_anchors(anchors: np.ndarray, labels: Sequence[np.ndarray]) -> np.ndarray:
    """Return a (B, A) mask of the `anchors` (A, 4) whose centre is in an ignored region and in no object.

    `labels` has the (M, 5) rows of each image. All boxes are normalized xyxy.
    """
    x, y = ((anchors[:, :2] + anchors[:, 2:]) / 2).T
    is_ignored = np.zeros((len(labels), len(anchors)), bool)
    for index, rows in enumerate(labels):
        if (is_region := rows[:, 0] == IGNORED_CLASS).any():
            x1, y1, x2, y2 = rows[:, 1:].T[..., None]
            is_inside = (x1 <= x) & (x <= x2) & (y1 <= y) & (y <= y2)
            is_ignored[index] = is_inside[is_region].any(axis=0) & ~is_inside[~is_region].any(axis=0)
    return is_ignored


def mask_class_logits(cls_preds: Tensor, is_ignored: np.ndarray) -> Tensor:
    """Replace the logits `cls_preds` (B, A, C + 1) where `is_ignored` (B, A) with a constant background prediction.

    Those anchors then have no background loss and no gradient, whichever loss follows.
    """
    if not is_ignored.any():
        return cls_preds
    mask = nd.array(is_ignored[..., None], cls_preds.context)
    background = nd.array(BACKGROUND_LOGIT * np.eye(1, cls_preds.shape[2]), cls_preds.context)
    return cls_preds * (1 - mask) + mask * background

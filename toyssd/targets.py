"""Training targets: the ground-truth box that each anchor is matched to, and the offsets that it should predict."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from toyssd._runtime import Tensor, nd


def pad_labels(labels: Sequence[ArrayLike]) -> np.ndarray:
    """Stack `labels`, one array of (class, x1, y1, x2, y2) rows per image, into (B, M, 5), padded with -1.

    >>> pad_labels([[[0, 0.25, 0.25, 0.5, 0.5]], []]).tolist()
    [[[0.0, 0.25, 0.25, 0.5, 0.5]], [[-1.0, -1.0, -1.0, -1.0, -1.0]]]
    """
    label_arrays = [np.reshape(rows, (-1, 5)) for rows in labels]
    max_row_count = max(len(rows) for rows in label_arrays)
    padded = np.full((len(label_arrays), max(max_row_count, 1), 5), -1, np.float32)
    for index, rows in enumerate(label_arrays):
        padded[index, : len(rows)] = rows
    return padded


def validate_labels(labels: np.ndarray, num_classes: int) -> None:
    """Raise ValueError for rows of `labels` (..., 5) that MultiBoxTarget would mishandle without an error."""
    rows = labels[labels[..., 0] != -1]
    class_ids, top_left, bottom_right = rows[:, 0], rows[:, 1:3], rows[:, 3:]
    invalid_masks = {
        "contains NaN or infinity": ~np.isfinite(rows).all(axis=1),
        f"has a class index outside [0, {num_classes - 1}]": ~np.isin(class_ids, np.arange(num_classes)),
        "has no area, or swapped corners": (bottom_right <= top_left).any(axis=1),
        "is in pixels; expected normalized coordinates in [0, 1]": (bottom_right > 2).any(axis=1),
    }
    for message, is_invalid in invalid_masks.items():
        if is_invalid.any():
            raise ValueError(f"labels: row {rows[is_invalid][0].tolist()} {message}")


def gather_rows(F: Any, data: Tensor, *indices: Tensor) -> Tensor:
    """Return data[b, indices[0][b, n], indices[1][b, n], ...] for each image b. Each of `indices` is (B, N)."""
    image_index = F.broadcast_like(F.contrib.arange_like(indices[0], axis=0).reshape((-1, 1)), indices[0])
    return F.gather_nd(data, F.BlockGrad(F.stack(image_index, *indices)))


def training_targets(
    anchors: Tensor, class_preds: Tensor, labels: Tensor, F: Any = nd
) -> tuple[Tensor, Tensor, Tensor]:
    """Return box targets (B, 4A), box mask (B, 4A) and class targets (B, A), in which 0 is the background.

    Each ground-truth box is matched to its best unmatched anchor, and to every anchor with an IoU above 0.5. `anchors`
    is (1, A, 4) and `class_preds` is (B, A, C + 1). `labels` is (B, M, 5): the class, or -1 for padding, and a
    normalized xyxy box. A hybridized graph cannot raise, so there `labels` must have passed `validate_labels`.
    """
    labels = F.cast(labels, "float32")
    if F is nd:
        validate_labels(labels.asnumpy(), class_preds.shape[2] - 1)

    # The operator stops reading at the first padding row, and requires all values of that row to be -1.
    is_padding = F.slice_axis(labels, axis=2, begin=0, end=1) < 0
    labels = F.where(F.broadcast_like(is_padding, labels), -F.ones_like(labels), labels)
    labels = gather_rows(F, labels, F.argsort(is_padding.flatten()))

    # All anchors of an image without objects get ignore_label; 0 makes them background.
    logits = F.BlockGrad(class_preds).transpose(axes=(0, 2, 1))
    box_target, box_mask, cls_target = F.contrib.MultiBoxTarget(anchors, labels, logits, ignore_label=0)
    return F.BlockGrad(box_target), F.BlockGrad(box_mask), F.BlockGrad(cls_target)

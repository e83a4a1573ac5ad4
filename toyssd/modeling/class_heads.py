"""Initializing a class head, and copying the rows of classes that an earlier head shares with it.

A head's kernel and bias have one row for each anchor of a cell and each of the background and the C classes.
"""

from collections.abc import Sequence

import numpy as np

from toyssd.datasets.class_names import fold_class_name

OBJECT_PRIOR = 0.002  # the initial score of every class, so that the background loss does not dominate the first steps


def set_background_prior(bias: np.ndarray, class_count: int) -> None:
    """Set the background rows of a new `bias` so that each of `class_count` classes starts at about OBJECT_PRIOR."""
    bias[:: class_count + 1] = -np.log(OBJECT_PRIOR)


def match_classes(classes: Sequence[str], parent_classes: Sequence[str]) -> list[int | None]:
    """Return the index in `parent_classes` of each of `classes`, or None. Case and separators may differ.

    >>> match_classes(["Cell_Phone", "fish", "cat"], ["cat", "cell phone"])
    [1, None, 0]
    """
    exact = {name: index for index, name in enumerate(parent_classes)}
    normalized = {fold_class_name(name): index for name, index in exact.items()}
    return [exact.get(name, normalized.get(fold_class_name(name))) for name in classes]


def merge_class_heads(
    head: np.ndarray, classes: Sequence[str], parent_head: np.ndarray, parent_classes: Sequence[str]
) -> np.ndarray:
    """Return the new kernel or bias `head` for `classes`, with the background and shared classes of `parent_head`.

    Softmax depends only on differences between rows, so a new class keeps its initial difference to the background.
    It then starts at the prior score, however confident the parent's background is.
    """
    head, row_count, parent_row_count = head.copy(), len(classes) + 1, len(parent_classes) + 1
    parent_ids = match_classes(classes, parent_classes)
    for anchor in range(min(len(head) // row_count, len(parent_head) // parent_row_count)):  # either may be padded
        rows = head[anchor * row_count : (anchor + 1) * row_count]
        parent_rows = parent_head[anchor * parent_row_count : (anchor + 1) * parent_row_count]
        rows += parent_rows[0] - rows[0]
        for class_id, parent_id in enumerate(parent_ids):
            if parent_id is not None:
                rows[class_id + 1] = parent_rows[parent_id + 1]
    return head

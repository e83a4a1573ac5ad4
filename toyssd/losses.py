"""Losses. Each returns one value per image. A class target of 0 is the background, and -1 is ignored."""

from typing import Any

from toyssd._runtime import Tensor, nd, nn
from toyssd.targets import training_targets


def compute_cross_entropy(F: Any, cls_preds: Tensor, cls_target: Tensor) -> Tensor:
    """Return -log p of each anchor's target class, (B, A), from `cls_preds` (B, A, C + 1) and `cls_target` (B, A)."""
    # `pick` clips an index of -1 to 0, so without the mask an ignored anchor would train as background.
    return -F.pick(F.log_softmax(cls_preds), cls_target) * (cls_target >= 0)


def normalize_by_positives(F: Any, loss: Tensor, positives: Tensor) -> Tensor:
    """Sum `loss` (B, ...) per image, and divide by the mean number of positives per image. Returns (B,).

    `positives` is a (B, A) mask. The mean of the result is the batch's total loss divided by its number of positives.
    """
    batch_size = F.sum(F.ones_like(F.sum(positives, axis=1)))
    positive_count = F.maximum(F.sum(positives), 1)
    return F.broadcast_mul(F.sum(loss, axis=0, exclude=True), F.BlockGrad(batch_size / positive_count))


def hard_negatives(loss: Tensor, cls_target: Tensor, ratio: float = 3, if_empty: int = 16, F: Any = nd) -> Tensor:
    """Return a (B, A) mask of the background anchors with the highest `loss`: `ratio` per positive in each image.

    `loss` and `cls_target` are (B, A). An image without objects keeps `if_empty` anchors, so that it has a gradient.
    """
    is_background = cls_target == 0
    positive_count = F.sum(cls_target > 0, axis=1, keepdims=True)
    negative_count = ratio * positive_count + if_empty * (positive_count == 0)
    sort_key = F.BlockGrad(loss) * is_background + is_background  # 0 for the other anchors, so they sort last
    rank = F.argsort(F.argsort(sort_key, is_ascend=False))  # a double argsort returns each anchor's rank
    return F.BlockGrad(F.broadcast_lesser(rank, negative_count) * is_background)


class FocalLoss(nn.HybridBlock):
    """Focal loss, -`alpha` · (1 - p)^`gamma` · log p, averaged over all anchors. It down-weights easy examples.

    Inputs are class logits (B, A, C + 1) and class targets (B, A). The output is (B,).
    """

    def __init__(self, alpha: float = 0.25, gamma: float = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha, self.gamma = alpha, gamma

    def compute_anchor_losses(self, F: Any, cls_preds: Tensor, cls_target: Tensor) -> Tensor:
        """Return the unreduced loss (B, A) of `cls_preds` (B, A, C + 1) against `cls_target` (B, A)."""
        loss = compute_cross_entropy(F, cls_preds, cls_target)
        one_minus_p = F.maximum(1 - F.exp(-loss), 1e-7)  # at 0, gamma < 1 has an infinite gradient
        return self.alpha * one_minus_p**self.gamma * loss

    def hybrid_forward(self, F: Any, cls_preds: Tensor, cls_target: Tensor) -> Tensor:
        return F.mean(self.compute_anchor_losses(F, cls_preds, cls_target), axis=1)


class SmoothL1Loss(nn.HybridBlock):
    """Smooth L1 loss of the masked errors x: x²/2 for |x| < 1, else |x| - 1/2, averaged over all offsets.

    Inputs are box predictions, box targets and the box mask, each (B, 4A). The output is (B,).
    """

    def compute_offset_losses(self, F: Any, box_preds: Tensor, box_target: Tensor, box_mask: Tensor) -> Tensor:
        """Return the unreduced loss (B, 4A) of `box_preds` against `box_target`, and 0 where `box_mask` is 0."""
        return F.smooth_l1((box_preds - box_target) * box_mask, scalar=1.0)

    def hybrid_forward(self, F: Any, box_preds: Tensor, box_target: Tensor, box_mask: Tensor) -> Tensor:
        return F.mean(self.compute_offset_losses(F, box_preds, box_target, box_mask), axis=1)


class HardNegativeMiningLoss(nn.HybridBlock):
    """Cross-entropy of the positives and `ratio` hard negatives per positive, divided by the number of positives.

    Inputs are class logits (B, A, C + 1) and class targets (B, A). The output is (B,).
    """

    def __init__(self, ratio: float = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ratio = ratio

    def hybrid_forward(self, F: Any, cls_preds: Tensor, cls_target: Tensor) -> Tensor:
        loss = compute_cross_entropy(F, cls_preds, cls_target)
        is_selected = (cls_target > 0) + hard_negatives(loss, cls_target, self.ratio, F=F)
        return normalize_by_positives(F, loss * is_selected, cls_target > 0)


class MultiBoxLoss(nn.HybridBlock):
    """Target assignment, class loss and box loss in one block.

    Inputs are a network's three outputs and labels (B, M, 5). Outputs are the class loss and the box loss, each (B,).
    `kind` is "mining" (the SSD paper's), "focal" (divided by the number of positives) or "tutorial" (focal, averaged
    over all anchors). "tutorial" also returns the course's metrics: class accuracy and the offsets' mean absolute
    error.
    """

    def __init__(self, kind: str = "mining", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if kind not in ("mining", "focal", "tutorial"):
            raise ValueError(f"kind must be mining, focal or tutorial, got {kind!r}")
        self.kind = kind
        self.mining, self.focal, self.smooth_l1 = HardNegativeMiningLoss(), FocalLoss(), SmoothL1Loss()

    def hybrid_forward(self, F: Any, anchors: Tensor, cls_preds: Tensor, box_preds: Tensor, labels: Tensor) -> Tensor:
        box_target, box_mask, cls_target = training_targets(anchors, cls_preds, labels, F)
        if self.kind == "tutorial":
            cls_loss = self.focal(cls_preds, cls_target)
            box_loss = self.smooth_l1(box_preds, box_target, box_mask)
            accuracy = F.mean(F.argmax(cls_preds, axis=2) == cls_target, axis=1)
            box_error = F.mean(F.abs(box_preds - box_target) * box_mask, axis=1)
            return cls_loss, box_loss, F.BlockGrad(accuracy), F.BlockGrad(box_error)

        is_positive = cls_target > 0
        offset_losses = self.smooth_l1.compute_offset_losses(F, box_preds, box_target, box_mask)
        box_loss = normalize_by_positives(F, offset_losses, is_positive)
        if self.kind == "focal":
            anchor_losses = self.focal.compute_anchor_losses(F, cls_preds, cls_target)
            return normalize_by_positives(F, anchor_losses, is_positive), box_loss
        return self.mining(cls_preds, cls_target), box_loss

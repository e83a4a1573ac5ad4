"""Prediction heads: convolutions that compute class logits and box offsets for each anchor of a feature map."""

from collections.abc import Sequence
from typing import Any

from toyssd._runtime import Tensor, nd, nn


def cls_predictor(num_anchors: int, num_classes: int) -> nn.Conv2D:
    """Build the class head, a 3×3 convolution from (B, channels, H, W) to (B, num_anchors·(C + 1), H, W).

    `num_anchors` is per cell, and `num_classes` (C) excludes the background. Channel a·(C + 1) + c is the logit of
    class c for anchor a; class 0 is the background.
    """
    return nn.Conv2D(num_anchors * (num_classes + 1), kernel_size=3, padding=1)


def box_predictor(num_anchors: int) -> nn.Conv2D:
    """Build the box head, a 3×3 convolution from (B, channels, H, W) to (B, num_anchors·4, H, W).

    `num_anchors` is per cell. Channels 4a to 4a + 3 are the offsets that translate and scale anchor a.
    """
    return nn.Conv2D(num_anchors * 4, kernel_size=3, padding=1)


def flatten_pred(pred: Tensor) -> Tensor:
    """Flatten `pred` from (B, channels, H, W) to (B, H·W·channels), channels last to match the anchor order."""
    return pred.transpose(axes=(0, 2, 3, 1)).flatten()


def concat_preds(preds_multi_scales: Sequence[Tensor], F: Any = nd) -> Tensor:
    """Flatten each (B, channels, H, W) tensor of `preds_multi_scales`, and concatenate the results on axis 1.

    >>> concat_preds([nd.zeros((2, 55, 20, 20)), nd.zeros((2, 33, 10, 10))]).shape
    (2, 25300)
    """
    return F.concat(*[flatten_pred(pred) for pred in preds_multi_scales], dim=1)

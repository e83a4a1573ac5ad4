"""The tutorial's network: a backbone, five feature maps, and a class head and a box head on each."""

from collections.abc import Sequence
from typing import Any

from toyssd._runtime import Tensor, nd, nn
from toyssd.anchors import correct_aspect_ratio, multibox_prior, pair_sizes_with_ratios
from toyssd.blocks import body_block, build_sequential, downsample_block
from toyssd.heads import box_predictor, cls_predictor, concat_preds

PerScale = Sequence[Sequence[float]]

SIZES = ((0.2, 0.272), (0.37, 0.447), (0.54, 0.619), (0.71, 0.79), (0.88, 0.961))
RATIOS = ((1, 2, 0.5),) * 5


def ssd_model(num_anchors: int, num_classes: int) -> nn.HybridSequential:
    """Build a container that unpacks as backbone, class predictors, box predictors and downsamplers.

    `num_anchors` is per cell, and `num_classes` excludes the background.
    """
    return build_sequential(
        [
            body_block(),
            build_sequential(cls_predictor(num_anchors, num_classes) for _ in range(5)),
            build_sequential(box_predictor(num_anchors) for _ in range(5)),
            build_sequential(downsample_block(128) for _ in range(3)),
        ]
    )


def ssd_forward(
    model: nn.HybridSequential, x: Tensor, sizes: PerScale, ratios: PerScale, F: Any = nd, verbose: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """Run `model`, a result of `ssd_model`, on the images `x` (B, 3, H, W).

    `sizes` and `ratios` contain one list per scale. `verbose` prints each scale's feature map shape and anchor count.
    Returns normalized xyxy anchors (1, A, 4), class logits (B, A·(C + 1)) and box offsets (B, 4A).
    """
    backbone, cls_predictors, box_predictors, downsamplers = model
    features = [backbone(x)]
    for downsampler in downsamplers:
        features.append(downsampler(features[-1]))
    features.append(F.Pooling(features[-1], kernel=(1, 1), global_pool=True, pool_type="max"))

    anchors = [
        multibox_prior(feature, scale_sizes, scale_ratios, F)
        for feature, scale_sizes, scale_ratios in zip(features, sizes, ratios, strict=True)
    ]
    anchors[-1] = correct_aspect_ratio(anchors[-1], x, F)
    if verbose and F is nd:  # a Symbol has no shape to print
        for scale, (feature, scale_anchors) in enumerate(zip(features, anchors)):
            print(f"scale {scale}: feature map {feature.shape}, {scale_anchors.shape[1]} anchors")

    cls_preds = [predictor(feature) for predictor, feature in zip(cls_predictors, features)]
    box_preds = [predictor(feature) for predictor, feature in zip(box_predictors, features)]
    return F.concat(*anchors, dim=1), concat_preds(cls_preds, F), concat_preds(box_preds, F)


class ToySSD(nn.HybridBlock):
    """Map images (B, 3, H, W) to normalized xyxy anchors (1, A, 4), class logits (B, A, C + 1) and offsets (B, 4A).

    `num_classes` (C) excludes the background. `sizes` and `ratios` contain one list for each of the five scales.

    >>> net = ToySSD(num_classes=2)
    >>> net.initialize()
    >>> [output.shape for output in net(nd.zeros((1, 3, 256, 256)))]
    [(1, 5444, 4), (1, 5444, 3), (1, 21776)]
    """

    def __init__(self, num_classes: int, sizes: PerScale = SIZES, ratios: PerScale = RATIOS, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_classes = num_classes
        self.sizes = [list(scale) for scale in sizes]
        self.ratios = [list(scale) for scale in ratios]
        anchor_counts = {len(pair_sizes_with_ratios(*scale)) for scale in zip(sizes, ratios)}
        if (len(sizes), len(ratios), len(anchor_counts)) != (5, 5, 1):
            raise ValueError(f"expected five scales with equal anchor counts, got sizes={sizes} and ratios={ratios}")
        with self.name_scope():
            self.model = ssd_model(anchor_counts.pop(), num_classes)

    def hybrid_forward(self, F: Any, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        anchors, cls_preds, box_preds = ssd_forward(self.model, x, self.sizes, self.ratios, F, verbose=False)
        return anchors, cls_preds.reshape((0, -1, self.num_classes + 1)), box_preds

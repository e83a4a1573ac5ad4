"""The single-shot detector over any backbone, with the tutorial's heads and anchors.

A forward pass runs a backbone (backbones/), a neck (pan.py or fpn.py), and two heads on each feature map.
In training, task_aligned_loss.py assigns objects to anchors and computes the loss. In prediction, postprocess.py
decodes the offsets and applies NMS and box voting. architectures.py builds all of this from a config.
"""

from collections.abc import Sequence
from typing import Any

from toyssd._runtime import Tensor, mx, nd, nn
from toyssd.anchors import multibox_prior, pair_sizes_with_ratios
from toyssd.blocks import build_sequential
from toyssd.heads import box_predictor, cls_predictor, concat_preds
from toyssd.model import PerScale
from toyssd.modeling.class_heads import merge_class_heads, set_background_prior
from toyssd.modeling.fpn import FPN
from toyssd.modeling.pan import PAN


class SSD(nn.HybridBlock):
    """Maps images (B, 3, H, W) to anchors (1, A, 4), class logits (B, A, C + 1) and box offsets (B, 4A), as `ToySSD`.

    `backbone` returns one feature map for each entry of `sizes` and `ratios`. `num_classes` is C. `neck` is the
    channel count of an FPN, a list of channel counts for a PAN, or 0 for none. With a neck, each feature map must be
    half as wide as the previous one. With a `reference_size`, `sizes` are fractions of that many pixels, so the anchors
    keep their pixel size for any input; otherwise they are fractions of the input's height.
    """

    def __init__(
        self,
        backbone: nn.HybridBlock,
        num_classes: int,
        sizes: PerScale,
        ratios: PerScale,
        neck: int | Sequence[int] = 0,
        reference_size: int | None = None,
    ) -> None:
        super().__init__()
        self.num_classes, self.sizes, self.ratios = num_classes, sizes, ratios
        self.reference_size, self.classes = reference_size, [str(class_id) for class_id in range(num_classes)]
        anchor_counts = [len(pair_sizes_with_ratios(*level)) for level in zip(sizes, ratios, strict=True)]
        self.backbone = backbone
        self.neck = _build_neck(neck, len(anchor_counts))
        self.cls_predictors = build_sequential(cls_predictor(count, num_classes) for count in anchor_counts)
        self.box_predictors = build_sequential(box_predictor(count) for count in anchor_counts)

    def generate_anchors(self, F: Any, feature_maps: Sequence[Tensor], **constants: Tensor) -> Tensor:
        """Return the anchors of all `feature_maps` as (1, A, 4) normalized xyxy."""
        levels = zip(feature_maps, self.sizes, self.ratios, strict=True)
        return F.concat(*[multibox_prior(*level, F) for level in levels], dim=1)

    def hybrid_forward(self, F: Any, x: Tensor, **constants: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        feature_maps = _to_list(self.backbone(x))
        if self.neck is not None:
            feature_maps = self.neck(*feature_maps)
        cls_preds = concat_preds([head(features) for head, features in zip(self.cls_predictors, feature_maps)], F)
        box_preds = concat_preds([head(features) for head, features in zip(self.box_predictors, feature_maps)], F)
        anchors = self.generate_anchors(F, feature_maps, **constants)
        if self.reference_size:
            input_height = F.max(F.contrib.arange_like(x, axis=2)) + 1
            anchors = _scale_boxes(F, anchors, F.BlockGrad(self.reference_size / input_height))
        return anchors, cls_preds.reshape((0, -1, self.num_classes + 1)), box_preds

    def reset_class(self, classes: Sequence[str], reuse_weights: bool = True) -> None:
        """Replace the class heads of the initialized network with heads for the names `classes`.

        With `reuse_weights`, a class whose name is in `self.classes` keeps its weights. Create the `gluon.Trainer`
        after this call.
        """
        heads = []
        for old_head in self.cls_predictors:
            row_count, *kernel_shape = old_head.weight.shape
            head = cls_predictor(row_count // (self.num_classes + 1), len(classes))
            head.initialize(mx.init.Xavier(magnitude=2), old_head.weight.list_ctx())
            head(nd.zeros((1, *kernel_shape), old_head.weight.list_ctx()[0]))  # completes deferred initialization
            for parameter, old_parameter in ((head.weight, old_head.weight), (head.bias, old_head.bias)):
                values = parameter.list_data()[0].asnumpy()
                if parameter is head.bias:
                    set_background_prior(values, len(classes))
                if reuse_weights:
                    values = merge_class_heads(values, classes, old_parameter.list_data()[0].asnumpy(), self.classes)
                parameter.set_data(nd.array(values))
            heads.append(head)
        self.cls_predictors, self.classes, self.num_classes = build_sequential(heads), list(classes), len(classes)


def infer_grid_sizes(backbone: nn.HybridBlock, size: int) -> list[int]:
    """Return the width in cells of each feature map of `backbone`, for a square input of `size` px."""
    _, shapes, _ = mx.sym.Group(_to_list(backbone(mx.sym.var("data")))).infer_shape(data=(1, 3, size, size))
    return [shape[-1] for shape in shapes]


def _build_neck(channels: int | Sequence[int], level_count: int) -> nn.HybridBlock | None:
    if isinstance(channels, Sequence):
        return PAN(channels)
    return FPN(channels, level_count) if channels else None


def _scale_boxes(F: Any, boxes: Tensor, factor: Tensor) -> Tensor:
    """Scale the xyxy `boxes` (1, A, 4) about their centres by the scalar `factor`."""
    low, high = F.split(boxes, 2, axis=2)
    growth = F.broadcast_mul(high - low, ((factor - 1) / 2).reshape((1, 1, 1)))
    return F.concat(low - growth, high + growth, dim=2)


def _to_list(outputs: Tensor) -> list[Tensor]:
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]

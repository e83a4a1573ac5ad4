"""Task-aligned assignment and loss (Feng et al., TOOD, 2021): an object trains the anchors that predict it best."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import mul
from typing import Any

from toyssd._runtime import Tensor, nn
from toyssd.boxes import VARIANCES
from toyssd.losses import normalize_by_positives
from toyssd.targets import gather_rows

TOP_K = 10  # the candidates that each object trains
ALPHA, BETA = 0.5, 6  # the paper's alignment metric is score**ALPHA * iou**BETA
MAX_LOG_SCALE = 8  # keeps the exponential of an extreme offset finite
GIOU_WEIGHT = 4  # brings 1 - GIoU to the scale of the class loss


class AlignedLoss(nn.HybridBlock):
    """Targets and losses in one block, like `MultiBoxLoss`, for square feature maps with one anchor per cell.

    `grids` are the widths of the feature maps in cells. Call the block with a network's three outputs and labels
    (B, M, 5). It returns the class loss and the box loss, each (B,).

    An object's candidates are the 3×3 cells around its centre on each feature map, so the cost grows with M and not
    with M × A. The candidates with the best score and IoU learn the object's box, and a score equal to their IoU, so
    that NMS keeps the tightest box.
    """

    def __init__(self, grids: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.grids = [int(grid_size) for grid_size in grids]

    def hybrid_forward(
        self, F: Any, anchors: Tensor, cls_preds: Tensor, box_preds: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        # Every tensor below is (B, M, K): one value for each of the K candidates of each label row.
        table = _build_candidate_table(F, labels, self.grids)
        zeros = F.zeros_like(table[0])
        gt_class, *gt_box = [F.broadcast_like(column, zeros) for column in F.split(labels, 5, axis=2)]
        index, is_candidate = _find_candidates(F, gt_box, table)

        def split_columns(rows: Tensor) -> list[Tensor]:
            return [F.reshape_like(column, zeros) for column in F.split(rows.transpose((2, 0, 1)), 4, axis=0)]

        def gather_log_p(class_ids: Tensor) -> Tensor:
            return F.reshape_like(gather_rows(F, log_p, index.flatten(), class_ids.flatten()), zeros)

        log_p = F.log_softmax(cls_preds)
        log_p_class = gather_log_p(gt_class + 1)
        offsets = split_columns(gather_rows(F, box_preds.reshape((0, -1, 4)), index.flatten()))
        anchor_box = split_columns(F.take(F.BlockGrad(anchors).reshape((-1, 4)), index.flatten()))
        iou, giou = _compute_iou(F, _decode_box(F, offsets, anchor_box), gt_box)
        target = _assign_targets(F, F.BlockGrad(log_p_class), F.BlockGrad(iou), index, is_candidate * (gt_class >= 0))

        # The cross-entropy against `target` for the class and 1 - `target` for the background is computed as the loss
        # with every anchor as background, plus a correction at the positives.
        background_loss = -F.sum(F.slice_axis(log_p, axis=2, begin=0, end=1), axis=(1, 2)).reshape((-1, 1))
        correction = (target * (gather_log_p(zeros) - log_p_class)).flatten()
        cls_loss = normalize_by_positives(F, F.concat(background_loss, correction, dim=1), target.flatten())
        return cls_loss, GIOU_WEIGHT * normalize_by_positives(F, target * (1 - giou), target.flatten())


def _build_candidate_table(F: Any, labels: Tensor, grids: list[int]) -> list[Tensor]:
    """Return each candidate's grid size, the index of its grid's first anchor, and its cell offsets in x and y."""
    zeros = F.tile(F.zeros_like(F.slice_axis(labels, axis=2, begin=0, end=1)), (1, 1, 9))
    position = F.broadcast_like(F.contrib.arange_like(zeros, axis=2).reshape((1, 1, 9)), zeros)  # in the 3×3 cells
    column = F.floor(position / 3)
    first_indices = [0, *accumulate(grid_size**2 for grid_size in grids[:-1])]
    levels = [[zeros + value for value in values] for values in (grids, first_indices)]
    offsets = [[offset - 1] * len(grids) for offset in (column, position - 3 * column)]
    return [F.BlockGrad(F.concat(*parts, dim=2)) for parts in levels + offsets]


def _find_candidates(F: Any, gt_box: list[Tensor], table: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return each candidate's anchor index, and whether its cell is on the grid and in `gt_box` or at its centre."""
    grid_size, first_index, *cell_offsets = table
    is_candidate, cells = 1, []
    for low, high, cell_offset in zip(gt_box[:2], gt_box[2:], cell_offsets):
        center = (low + high) / 2 * grid_size
        cell = F.floor(center + cell_offset)
        is_on_grid = (cell >= 0) * (cell < grid_size)
        is_inside = F.abs(cell + 0.5 - center) <= F.maximum((high - low) / 2 * grid_size, 0.5)
        is_candidate = is_candidate * is_on_grid * is_inside
        cells.append(cell * is_on_grid)
    return F.BlockGrad(first_index + cells[1] * grid_size + cells[0]), is_candidate


def _assign_targets(F: Any, log_p: Tensor, iou: Tensor, index: Tensor, is_candidate: Tensor) -> Tensor:
    """Return each candidate's target score. The best candidate of an object gets the highest `iou` of its positives."""
    alignment = F.exp(ALPHA * log_p) * _compute_even_power(F, iou, BETA)
    alignment = (alignment + 1e-20) * is_candidate  # a candidate outranks the other cells even at an IoU of 0
    rank = F.argsort(F.argsort(alignment, is_ascend=False))
    is_positive = _resolve_conflicts(F, index, iou, (rank < TOP_K) * is_candidate)
    alignment, iou = alignment * is_positive, iou * is_positive
    scale = F.max(iou, axis=2, keepdims=True) / (F.max(alignment, axis=2, keepdims=True) + 1e-30)
    return F.BlockGrad(F.broadcast_mul(alignment, scale))


def _resolve_conflicts(F: Any, index: Tensor, iou: Tensor, is_selected: Tensor) -> Tensor:
    """Return `is_selected` with only the highest `iou` left wherever several objects select one anchor `index`.

    After sorting by anchor, and by IoU within an anchor, the best selection of an anchor is the last one.
    """
    anchor_number = index + 1  # 0 means not selected
    tie_break = 0.9 * iou  # under 1, so it orders only the selections of one anchor
    sort_key = ((anchor_number + tie_break) * is_selected).flatten()
    order = F.argsort(sort_key)
    anchor = F.floor(gather_rows(F, sort_key, order))
    next_anchor = F.concat(anchor, -F.ones_like(anchor), dim=1).slice_axis(axis=1, begin=1, end=None)
    is_last = anchor != F.slice_like(next_anchor, anchor)
    is_best = gather_rows(F, is_last, F.argsort(order))  # in the original order again
    return is_selected * F.reshape_like(is_best, is_selected)


def _compute_even_power(F: Any, x: Tensor, exponent: int) -> Tensor:
    """Return x**exponent for an even `exponent` by multiplication, which is several times as fast as `F.power`."""
    return F.square(reduce(mul, [x] * (exponent // 2)))


def _decode_box(F: Any, offsets: list[Tensor], anchor_box: list[Tensor]) -> list[Tensor]:
    """Decode four columns of `offsets` against `anchor_box` to xyxy. Unlike MXNet's `box_decode`, it has a gradient."""
    lows, highs = [], []
    for axis in (0, 1):
        side = anchor_box[axis + 2] - anchor_box[axis]
        center = anchor_box[axis] + side * (0.5 + offsets[axis] * VARIANCES[axis])
        half_side = side / 2 * F.exp(F.minimum(offsets[axis + 2] * VARIANCES[axis + 2], MAX_LOG_SCALE))
        lows.append(center - half_side)
        highs.append(center + half_side)
    return lows + highs


def _compute_iou(F: Any, a: list[Tensor], b: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the IoU and the generalized IoU of xyxy columns `a` and `b`. The latter has a gradient without overlap."""
    intersection, hull = 1, 1
    for low, high in ((0, 2), (1, 3)):
        intersection = intersection * F.relu(F.minimum(a[high], b[high]) - F.maximum(a[low], b[low]))
        hull = hull * (F.maximum(a[high], b[high]) - F.minimum(a[low], b[low]))
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - intersection + 1e-9
    return intersection / union, intersection / union - 1 + union / (hull + 1e-9)

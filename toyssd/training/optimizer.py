"""SGD, AdamW and Muon over one flat vector of weights, so that a step takes only a few operators."""

import math
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from toyssd._runtime import Tensor, mx, nd
from toyssd.backends.mxnet.graph import CompiledGraph
from toyssd.config.resolved import ResolvedConfig
from toyssd.modeling.roles import NetworkPart, ParameterRole

WARMUP_FRACTION = 0.05  # of the run
MIN_LR_FRACTION = 0.01  # of the peak learning rate
BETA2 = 0.99
UPDATE_RMS = 0.2  # Muon's updates are scaled to the typical RMS of AdamW's, so that both share one learning rate
CLASS_HEAD_LR_SCALE = 6  # the class logits must change by several units within a few hundred steps
CENTERING = 0.9  # the fraction of a filter's mean that Muon subtracts from its momentum

Shape = tuple[int, ...]


def get_learning_rate(config: ResolvedConfig, progress: float) -> float:
    """Return the learning rate of `config` at `progress`, which runs from 0 to 1."""
    if config.schedule == "constant":
        return config.lr
    return config.lr * max(min(progress / WARMUP_FRACTION, (1 - progress) / (1 - WARMUP_FRACTION)), MIN_LR_FRACTION)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring the singular values of `matrices` (N, rows, columns) near 1, by Newton-Schulz (Jordan et al., 2024).

    Each iteration multiplies X by a polynomial in X·Xᵀ, so all five run on that small matrix, and X is multiplied once.
    """
    a, b, c = 3.4445, -4.775, 2.0315
    linalg = mx.sym.linalg  # gemm(A, B, C) is alpha·A·B + beta·C
    matrices = mx.sym.L2Normalization(matrices, eps=1e-30)
    gram = linalg.gemm2(matrices, matrices, transpose_b=True)
    product = linalg.makediag(linalg.extractdiag(gram).ones_like())
    for _ in range(5):
        polynomial = linalg.gemm(gram, gram, gram, alpha=c, beta=b)  # the iteration multiplies by a + polynomial
        product = linalg.gemm(polynomial, product, product, beta=a)
        left_product = linalg.gemm(polynomial, gram, gram, beta=a)
        gram = linalg.gemm(left_product, polynomial, left_product, beta=a)
    return linalg.gemm2(product, matrices)


class GroupKey(NamedTuple):
    """The properties of a weight that determine its update rule."""

    uses_muon: bool
    lr_scale: float
    is_matrix: bool


class ParameterGroup(NamedTuple):
    """A slice of the flat vector whose weights share one update rule."""

    span: slice
    muon: CompiledGraph | None
    lr_scale: float
    weight_decay: float


class Optimizer:
    """Updates the trainable weights of `shapes`, whose order in the flat vector is that of `self.shapes`.

    With `optimizer: muon`, Muon updates the dense convolutions outside a pretrained backbone, and AdamW the rest.
    From random weights the heads use AdamW too, and no update is centred, since that does not improve such a run.
    """

    def __init__(
        self,
        config: ResolvedConfig,
        shapes: Mapping[str, Shape],
        roles: Mapping[str, ParameterRole],
        device: mx.Context,
    ) -> None:
        self.config = config
        keys = {name: _get_group_key(config, shape, roles[name]) for name, shape in shapes.items()}
        self.shapes = {name: shapes[name] for name in sorted(shapes, key=lambda name: (keys[name], shapes[name]))}
        self.groups: list[ParameterGroup] = []
        start, centering = 0, CENTERING if config.pretrained else 0
        for key, names in groupby(self.shapes, lambda name: keys[name]):
            group_shapes = [shapes[name] for name in names]
            end = start + sum(map(math.prod, group_shapes))
            group = ParameterGroup(
                span=slice(start, end),
                muon=_compile_muon_update(group_shapes, centering) if key.uses_muon else None,
                lr_scale=key.lr_scale,
                weight_decay=config.weight_decay if key.is_matrix or config.optimizer == "sgd" else 0,
            )
            self.groups.append(group)
            start = end
        self.momentum, self.variance = nd.zeros(start, device), nd.zeros(start, device)

    def step(self, weights: Tensor, gradient: Tensor, learning_rate: float, step_number: int) -> None:
        """Update the flat `weights` in place with `gradient` at `learning_rate`. `step_number` counts from 1."""
        beta = self.config.momentum
        for group in self.groups:
            w, g, momentum = weights[group.span], gradient[group.span], self.momentum[group.span]
            lr = learning_rate * group.lr_scale
            if self.config.optimizer == "sgd":
                nd.sgd_mom_update(w, g, momentum, lr=lr, momentum=beta, wd=group.weight_decay, out=w)
            elif group.muon:
                momentum *= beta
                momentum += g
                (update,) = group.muon(direction=g + beta * momentum)  # Nesterov momentum
                nd.sgd_update(w, update, lr=lr, wd=group.weight_decay, out=w)
            else:
                if group.weight_decay:
                    w *= 1 - lr * group.weight_decay
                lr *= (1 - BETA2**step_number) ** 0.5 / (1 - beta**step_number)  # Adam's bias correction
                nd.adam_update(w, g, momentum, self.variance[group.span], lr=lr, beta1=beta, beta2=BETA2, out=w)


def _get_group_key(config: ResolvedConfig, shape: Shape, role: ParameterRole) -> GroupKey:
    is_pretrained = role.part is NetworkPart.BACKBONE and config.pretrained
    is_dense = len(shape) == 4 and shape[0] > 1 and shape[1] > 3  # not depthwise, and not on three colour channels
    uses_muon = config.optimizer == "muon" and is_dense and not is_pretrained
    uses_muon &= config.pretrained or not role.is_head
    lr_scale = CLASS_HEAD_LR_SCALE if uses_muon and role.part is NetworkPart.CLASS_HEAD else 1
    return GroupKey(uses_muon, config.backbone_lr if is_pretrained else lr_scale, len(shape) > 1)


def _compile_muon_update(shapes: list[Shape], centering: float) -> CompiledGraph:
    """Compile the graph from the flat momentum of kernels of `shapes` to their flat, orthogonalized update.

    The fraction `centering` of each filter's mean is subtracted first (Yong et al., 2020). Inputs from a ReLU are never
    negative, so shifting a whole filter changes its output far more than other updates, and limits the learning rate.
    """
    direction, updates, start = mx.sym.var("direction"), [], 0
    for shape, group in groupby(shapes):
        count, row_count, column_count = len(list(group)), shape[0], math.prod(shape[1:])
        end = start + count * row_count * column_count
        matrices = direction.slice_axis(axis=0, begin=start, end=end).reshape((count, row_count, column_count))
        matrices = matrices - (centering * matrices.mean(axis=2, keepdims=True)).broadcast_like(matrices)
        if row_count <= column_count:
            update = orthogonalize_matrices(matrices)
        else:
            update = orthogonalize_matrices(matrices.swapaxes(1, 2)).swapaxes(1, 2)
        updates.append(update.reshape((-1,)) * (UPDATE_RMS * max(row_count, column_count) ** 0.5))
        start = end
    return CompiledGraph(mx.sym.concat(*updates, dim=0), {})

"""The weights in training: their gradient on a batch over one or several devices, their update, and their EMA."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from toyssd._runtime import Tensor, mx, nd
from toyssd.backends.mxnet.graph import CompiledGraph, compile_for_inference
from toyssd.backends.mxnet.rewrites import (
    fold_batch_norms,
    move_pooling_before_relu,
    remove_redundant_biases,
    split_frozen_graph,
)
from toyssd.config.resolved import ResolvedConfig
from toyssd.modeling.architectures import build_loss
from toyssd.modeling.ignored_regions import IGNORED_CLASS, find_ignored_anchors, mask_class_logits
from toyssd.targets import pad_labels
from toyssd.training.network_builder import Network
from toyssd.training.optimizer import Optimizer, Shape

EMA_INTERVAL = 4  # steps
EMA_WINDOW, LONG_EMA_WINDOW = 0.05, 0.5  # the EMA averages over about this fraction of the steps so far


def unflatten_vector(vector: Tensor, shapes: Mapping[str, Shape]) -> dict[str, Tensor]:
    """Return consecutive views of the flat `vector`, with the names and shapes of `shapes`."""
    arrays, start = {}, 0
    for name, shape in shapes.items():
        end = start + math.prod(shape)
        arrays[name] = vector[start:end].reshape(shape)
        start = end
    return arrays


class StateVector(NamedTuple):
    """A flat array that a checkpoint stores, and the shapes of the weights that it consists of."""

    values: Tensor
    shapes: Mapping[str, Shape]


class Replica:
    """The network on one `device`. The frozen graph is compiled for inference; autograd records only the rest."""

    def __init__(self, learner: Learner, network: Network, device: mx.Context) -> None:
        self.device, self.config = device, learner.config
        # One vector holds the trainable weights and then BatchNorm's statistics, and another holds the gradients.
        self.parameters = nd.array(np.concatenate([network.weights[name].ravel() for name in learner.shapes]), device)
        self.gradient = nd.zeros_like(learner.optimizer.momentum).as_in_context(device)
        arrays = unflatten_vector(self.parameters, learner.shapes)
        gradients = unflatten_vector(self.gradient, learner.optimizer.shapes)
        mx.autograd.mark_variables([arrays[name] for name in gradients], list(gradients.values()))
        constant_names = (set(learner.trainable_graph.list_inputs()) & set(learner.constants)) - set(arrays)
        arrays |= {name: nd.array(learner.constants[name], device) for name in constant_names}
        self.frozen_graph = (
            compile_for_inference(learner.frozen_graph, network.weights, device) if self.config.frozen else None
        )
        self.trainable_graph = CompiledGraph(learner.trainable_graph, arrays)
        self.anchor_boxes, self.anchors = network.anchors, nd.array(network.anchors[None], device)
        # The shape of the labels changes from batch to batch, so the loss is a separate graph, and not a static one.
        self.loss = build_loss(self.config.loss, network.grid_sizes)
        self.loss.hybridize()

    def forward(self, images: np.ndarray) -> list[Tensor]:
        """Return the class logits and the box offsets for normalized `images` (B, 3, H, W)."""
        data = nd.from_numpy(images).as_in_context(self.device)
        feature_maps = self.frozen_graph(data=data) if self.frozen_graph else [data]
        with mx.autograd.record():
            return self.trainable_graph(**{f"map{index}": features for index, features in enumerate(feature_maps)})

    def compute_loss(self, outputs: list[Tensor], labels: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """Return the contribution of `outputs` and their `labels` to the batch's objective and to its mean losses."""
        cls_preds, box_preds = outputs
        objects = pad_labels([rows[rows[:, 0] != IGNORED_CLASS] for rows in labels])
        with mx.autograd.record():
            cls_preds = mask_class_logits(cls_preds, find_ignored_anchors(self.anchor_boxes, labels))
            losses = self.loss(self.anchors, cls_preds, box_preds, nd.array(objects, self.device))
            objective = (losses[0] + self.config.box_weight * losses[1]) / self.config.batch_size
        return objective, nd.stack(*losses).sum(axis=1) / self.config.batch_size


class Learner:
    """The replicas of `network` on `devices`, with the optimizer and the EMA on the first device."""

    def __init__(self, config: ResolvedConfig, network: Network, devices: Sequence[mx.Context]) -> None:
        self.config, self.initial_weights = config, network.weights
        frozen_names = {name for name, role in network.roles.items() if role.is_frozen(config.frozen)}
        symbol = remove_redundant_biases(move_pooling_before_relu(network.symbol), network.weights)
        self.frozen_graph, trainable_graph = split_frozen_graph(symbol, frozen_names)

        shapes = {name: values.shape for name, values in network.weights.items()}
        # The gradient of a depthwise kernel costs a third of its block's time, so a pretrained one stays fixed. So does
        # its BatchNorm, which would amplify a channel that is inactive in training 300-fold once an input activates it.
        depthwise_names = [name for name, shape in shapes.items() if len(shape) == 4 and shape[1] == 1]
        fixed_names = depthwise_names if config.pretrained else []
        self.trainable_graph, folded = fold_batch_norms(trainable_graph, network.weights, fixed_names)
        self.constants = network.weights | folded
        names = [name for name in self.trainable_graph.list_arguments() if name in shapes and name not in folded]
        self.optimizer = Optimizer(config, {name: shapes[name] for name in names}, network.roles, devices[0])
        statistics = {name: shapes[name] for name in self.trainable_graph.list_auxiliary_states()}
        self.shapes = self.optimizer.shapes | statistics
        self.replicas = [Replica(self, network, device) for device in devices]
        self.parameters = self.replicas[0].parameters
        self.ema = self.parameters.copy()
        self.state_vectors = {
            "current": StateVector(self.parameters, self.shapes),
            "average": StateVector(self.ema, self.shapes),
            "momentum": StateVector(self.optimizer.momentum, self.optimizer.shapes),
            "variance": StateVector(self.optimizer.variance, self.optimizer.shapes),
        }

    def synchronize(self) -> None:
        """Wait for the operators queued on a CPU, since Python needs the same cores. A GPU is not waited for."""
        if self.parameters.context.device_type == "cpu":
            nd.waitall()

    def compute_gradient(self, images: np.ndarray, labels: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """Return the contribution of `images` and `labels` to the batch's flat gradient and to its mean losses."""
        bounds = np.linspace(0, len(images), len(self.replicas) + 1).round().astype(int)
        results = []
        for replica, (start, end) in zip(self.replicas, pairwise(bounds)):
            outputs = replica.forward(images[start:end])
            self.synchronize()
            objective, losses = replica.compute_loss(outputs, labels[start:end])
            objective.backward()
            self.synchronize()
            results.append((replica.gradient, losses))
        gradient, losses = results[0]
        for other_gradient, other_losses in results[1:]:
            gradient += other_gradient.as_in_context(gradient.context)
            losses += other_losses.as_in_context(gradient.context)
        return gradient, losses

    def apply_gradient(self, gradient: Tensor, learning_rate: float, step_number: int) -> None:
        """Update the weights and their EMA with `gradient` at `learning_rate`. `step_number` counts from 1."""
        self.optimizer.step(self.parameters, gradient, learning_rate, step_number)
        self.broadcast_parameters()
        window_steps = step_number * (LONG_EMA_WINDOW if self.config.average == "long" else EMA_WINDOW)
        if self.config.average and (step_number % EMA_INTERVAL == 0 or window_steps < EMA_INTERVAL):
            self.ema += min(1, EMA_INTERVAL / window_steps) * (self.parameters - self.ema)

    def get_inference_weights(self) -> dict[str, np.ndarray]:
        """Return the weights to predict with: the EMA, unless `config.average` is off."""
        vector = self.ema if self.config.average else self.parameters
        return self.initial_weights | unflatten_vector(vector.asnumpy(), self.shapes)

    def get_state_arrays(self) -> dict[str, np.ndarray]:
        """Return every weight as `current/NAME`, with the EMA and the optimizer's moments of those that change."""
        arrays = {f"current/{name}": values for name, values in self.initial_weights.items()}
        for prefix, (vector, shapes) in self.state_vectors.items():
            arrays |= {
                f"{prefix}/{name}": values for name, values in unflatten_vector(vector.asnumpy(), shapes).items()
            }
        return arrays

    def load_state_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Restore the `arrays` that `get_state_arrays` returned."""
        for prefix, (vector, shapes) in self.state_vectors.items():
            vector[:] = np.concatenate([arrays[f"{prefix}/{name}"].ravel() for name in shapes])
        self.broadcast_parameters()

    def broadcast_parameters(self) -> None:
        """Copy the parameters of the first device to the other devices."""
        for replica in self.replicas[1:]:
            self.parameters.copyto(replica.parameters)

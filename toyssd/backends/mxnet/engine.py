"""Running a model in MXNet."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import lru_cache
from queue import SimpleQueue
from typing import Any

import numpy as np

from toyssd._runtime import mx, nd
from toyssd.backends.mxnet.graph import CompiledGraph, compile_for_inference
from toyssd.boxes import corners_to_centers, normalize_boxes
from toyssd.inference.tiling import MAX_INPUT_SIDE, compute_input_tiles
from toyssd.modeling.model_info import PredictionOptions, Pyramid
from toyssd.modeling.postprocess import DetectionArrays, find_candidate_anchors, postprocess_outputs
from toyssd.storage.model import Model
from toyssd.utils.image_transforms import get_image_size, normalize_image, pad_image

MAX_CACHED_PIXELS = 2 * MAX_INPUT_SIDE**2  # total input size of the cached graphs

_task_queues: dict[int, SimpleQueue[Callable[[], None]]] = {}  # by process id, because a fork has no threads


def _call_in_mxnet_thread[Result](function: Callable[[], Result]) -> Result:
    """Return `function()`, called in the one thread of this process that runs networks.

    MXNet never frees the 5 MB that it allocates for each calling thread, and its static graphs are not thread-safe.
    Unlike an executor, a daemon thread also serves threads that outlive the main thread.
    """
    future, new_queue = Future[Result](), SimpleQueue[Callable[[], None]]()

    def run_task() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    if (queue := _task_queues.setdefault(os.getpid(), new_queue)) is new_queue:
        threading.Thread(target=_run_tasks, args=[queue], name="toyssd-mxnet", daemon=True).start()
    queue.put(run_task)
    return future.result()


def _run_tasks(queue: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        queue.get()()


def build_scoring_symbol(model: Model) -> mx.sym.Symbol:
    """Return the graph of `model` from normalized images to foreground scores (B, A, C) and offsets (B, A, 4)."""
    logits, offsets = mx.sym.load_json(model.graph)
    return mx.sym.Group([logits.softmax(axis=-1).slice_axis(axis=2, begin=1, end=None), offsets.reshape((0, -1, 4))])


class MXNetEngine:
    """Runs `model` on one `device`."""

    def __init__(self, model: Model, device: mx.Context) -> None:
        self.model, self.info, self.device = model, model.info, device
        self.graphs: dict[tuple[int, ...], CompiledGraph] = {}  # an LRU cache, keyed by (batch, height, width)
        self.get_anchors = lru_cache(maxsize=16)(model.info.pyramid.generate_anchors) if model.info.pyramid else None

    def __reduce__(self) -> tuple[Any, ...]:
        return MXNetEngine, (self.model, self.device)

    def __call__(self, images: Sequence[np.ndarray], options: PredictionOptions) -> list[DetectionArrays]:
        if self.info.pyramid:
            return [self._detect_in_tiles(image, self.info.pyramid, options) for image in images]
        outputs = zip(*self.run_network(images))
        return [postprocess_outputs(*output, self.model.anchors, options) for output in outputs]

    def run_network(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return scores (B, A, C) and offsets (B, A, 4) for RGB `images` of one shape that the network accepts."""
        width, height = get_image_size(images[0])
        batch = np.empty((len(images), 3, height, width), np.float32)
        for image, planes in zip(images, batch):
            normalize_image(image, self.info.mean, self.info.std, planes)
        return _call_in_mxnet_thread(lambda: self._run_graph(batch))

    def _run_graph(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        graph = self._get_graph((len(batch), *batch.shape[2:]))
        scores, offsets = graph(data=nd.from_numpy(batch).as_in_context(self.device))
        return scores.asnumpy(), offsets.asnumpy()

    def _detect_in_tiles(self, image: np.ndarray, pyramid: Pyramid, options: PredictionOptions) -> DetectionArrays:
        assert self.get_anchors
        width, height = map(pyramid.pad_length, get_image_size(image))
        padded, tile_outputs = pad_image(image, width, height), []
        for x, y in compute_input_tiles(width, height, pyramid):
            (scores,), (offsets,) = self.run_network([padded[y.start : y.end, x.start : x.end]])
            indices = find_candidate_anchors(scores, options.info.threshold)
            anchors = self.get_anchors(x.end - x.start, y.end - y.start)[indices] + np.tile((x.start, y.start), 2)
            center_x, center_y, _, _ = corners_to_centers(anchors).T
            in_core = x.is_in_core(center_x) & y.is_in_core(center_y)
            tile_outputs.append((scores[indices[in_core]], offsets[indices[in_core]], anchors[in_core]))
        scores, offsets, anchors = map(np.concatenate, zip(*tile_outputs))
        return postprocess_outputs(scores, offsets, normalize_boxes(anchors, get_image_size(image)), options)

    def _get_graph(self, shape: tuple[int, ...]) -> CompiledGraph:
        graph = self.graphs.pop(shape, None)
        while self.graphs and sum(map(math.prod, [shape, *self.graphs])) > MAX_CACHED_PIXELS:
            del self.graphs[next(iter(self.graphs))]
        graph = graph or compile_for_inference(build_scoring_symbol(self.model), self.model.weights, self.device)
        return self.graphs.setdefault(shape, graph)

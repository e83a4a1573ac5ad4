"""Validation during training, and the estimate of its duration that a time limit reserves."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from toyssd.backends.mxnet.engine import MXNetEngine
from toyssd.datasets.dataset import Sample
from toyssd.errors import InputError
from toyssd.evaluation.metrics import CocoScores, coco_scores
from toyssd.inference.detections import Detections
from toyssd.inference.predictor import Predictor
from toyssd.modeling.model_info import ModelInfo
from toyssd.utils.image_transforms import compute_scaled_size

log = logging.getLogger(__name__)

TIMED_IMAGE_COUNT, MAX_TIMED_PIXELS = 8, 20e6  # the images of the first estimate


class Validator:
    """Scores the engine that `build_engine` returns, for the model of `info`, on `samples` or on a subset of them.

    `estimated_seconds` is the duration for all `samples`, extrapolated from the latest subset. The first image of each
    input shape is timed separately, because the engine compiles a graph for it.
    """

    def __init__(self, build_engine: Callable[[], MXNetEngine], info: ModelInfo, samples: Sequence[Sample]) -> None:
        self.build_engine, self.samples = build_engine, samples
        self.shape_count, self.estimated_seconds = len(_group_by_input_shape(samples, info)), 0.0
        if timed_samples := samples[: min(TIMED_IMAGE_COUNT, math.ceil(MAX_TIMED_PIXELS / info.size**2))]:
            # The threshold excludes an untrained network's false positives, which would slow NMS.
            _, self.estimated_seconds = self.predict_samples(timed_samples, threshold=1)

    def score_samples(
        self, samples: Sequence[Sample], classes: list[str]
    ) -> tuple[CocoScores, dict[Sample, Detections]]:
        """Return the scores of `samples`, whose class ids refer to `classes`, and their detections."""
        detections, prediction_seconds = self.predict_samples(samples)
        start_time = time.monotonic()
        scores = coco_scores(list(detections), list(detections.values()), classes)
        scoring_seconds = (time.monotonic() - start_time) * len(self.samples) / len(samples)
        self.estimated_seconds = prediction_seconds + scoring_seconds
        return scores, detections

    def predict_samples(
        self, samples: Sequence[Sample], threshold: float = 0
    ) -> tuple[dict[Sample, Detections], float]:
        """Return the detections above `threshold` for the readable `samples`, and the seconds for `self.samples`."""
        engine = self.build_engine()
        predictor = Predictor(engine, batch_size=1)  # saves memory
        detections: dict[Sample, Detections] = {}
        cold_seconds, warm_seconds = list[float](), list[float]()
        for group in _group_by_input_shape(samples, engine.info):
            for part, seconds in ((group[:1], cold_seconds), (group[1:], warm_seconds)):
                start_time = time.monotonic()
                detections |= _detect_readable(predictor, part, threshold)
                elapsed_seconds = time.monotonic() - start_time
                seconds += [elapsed_seconds / len(part) for _ in part]
        warm_count = len(self.samples) - self.shape_count
        total_seconds = self.shape_count * fmean(cold_seconds) + warm_count * fmean(warm_seconds or cold_seconds)
        return {sample: detections[sample] for sample in samples if sample in detections}, total_seconds


def _group_by_input_shape(samples: Sequence[Sample], info: ModelInfo) -> list[list[Sample]]:
    """Group `samples` by the shape of their padded input to the model of `info`."""
    if not info.pyramid:
        return [list(samples)] if samples else []
    groups = defaultdict(list)
    for sample in samples:
        groups[tuple(map(info.pyramid.pad_length, compute_scaled_size(sample.size, info.size)))].append(sample)
    return list(groups.values())


def _detect_readable(predictor: Predictor, samples: Sequence[Sample], threshold: float) -> dict[Sample, Detections]:
    """Return the detections of `predictor` above `threshold` for `samples`. Log and omit an unreadable image."""
    unreadable: list[Sample] = []

    def skip_sample(sample: Sample, error: InputError) -> None:
        unreadable.append(sample)
        log.warning("%s\nValidation continues without it", error)

    detections = list(predictor.detect(samples, threshold, on_error=skip_sample))
    return dict(zip((sample for sample in samples if sample not in unreadable), detections, strict=True))

"""Resolving `auto`: the scale, crop size, augmentation, network and duration, from the dataset and the time limit.

The rule reads neither the clock nor the processor, so a config resolves identically on every machine.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from toyssd.boxes import compute_box_area, compute_box_sides
from toyssd.config.coco import COCO_NAME, COCO_NECK
from toyssd.config.input_geometry import InputGeometry
from toyssd.config.resolved import ResolvedConfig
from toyssd.config.schema import MAX_SCALE, Config
from toyssd.datasets.dataset import Dataset, Sample
from toyssd.errors import InputError
from toyssd.training.data.label_safety import sample_patches, select_color_jitter, select_flip
from toyssd.utils.settings import Settings

PIXELS_PER_SECOND = 5.6e6  # the nominal training throughput of two cores
INPUT_OVERHEAD_PIXELS = 110**2  # the fixed cost of an input
PREDICTION_SPEEDUP = 2  # over training, per pixel
DEFAULT_SECONDS = 400  # the nominal duration of a run without epochs or time_limit
DEFAULT_EPOCH_RANGE = (3, 150)

SHORT_RUN_SECONDS = 45  # a shorter run freezes one more stage
LONG_RUN_SECONDS = 900  # a long run freezes less, and has a wider neck
NECK_CHANNELS, WIDE_NECK_CHANNELS = 48, 64
OVERFITTING_EPOCHS = 25  # from this many epochs, a long run may overfit
MAX_VALIDATION_FRACTION = 0.1  # of a time limit, for the final validation
MIN_VALIDATION_IMAGES = 100

MIN_OBJECT_SIDE = 12  # px; the target for the 10th percentile of object sides, below which objects go undetected
SMALL_OBJECT_SIDE = 32  # px; the target for the 20th percentile
MEDIAN_OBJECT_SIDE = 120  # px; the target for the median, for accurate boxes and classes
MAX_DETAIL_SCALE = 640  # the largest scale that MEDIAN_OBJECT_SIDE alone can cause
MIN_SCALE = 224
CONTEXT_FACTOR = 1.3  # the minimum crop size relative to the large objects
MIN_CROP_SIZE = 128
CROP_GROWTH_EXPONENT = 0.12  # the crop budget is 256 px at 100 s, and grows with this power of the duration
RANDOM_INIT_CROP_FACTOR = 0.75  # random weights need more steps, so their crop budget is smaller
ZOOM_RANGE = (1.2, 1.8)
MAX_SQUARE_SIZE = 1024  # for a network that takes whole images


class Adaptation(NamedTuple):
    """The settings that determine how far a run moves from its initial weights."""

    lr: float
    backbone_lr: float
    mosaic: float


WEAK_ADAPTATION = Adaptation(lr=2e-3, backbone_lr=0.2, mosaic=0.25)
STRONG_ADAPTATION = Adaptation(lr=4e-3, backbone_lr=0.25, mosaic=0.5)


@dataclass(frozen=True)
class ObjectStatistics:
    """The sizes of a dataset's objects, as fractions of their image's longer side. A side is the root of an area."""

    side_p10: float
    side_p20: float
    side_median: float
    length_p90: float  # of the longer side of a box, with equal weight for each class
    size_spread: float  # the geometric standard deviation of the side within a class
    image_side: float  # the median of the images' longer sides, in pixels

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> ObjectStatistics:
        """Measure the training split of `dataset`."""
        dataset.get_training_boxes()  # raises if there are none
        boxes = InputGeometry(1, keep_aspect=True).compute_input_boxes(dataset.train)
        class_ids = np.concatenate([sample.labels[:, 0] for sample in dataset.train]).astype(int)
        lengths = compute_box_sides(boxes).max(axis=1)
        order = np.argsort(lengths)
        class_counts = np.bincount(class_ids)[class_ids]
        cumulative_weights = np.cumsum(1 / class_counts[order])
        length_p90 = lengths[order[cumulative_weights.searchsorted(0.9 * cumulative_weights[-1])]]
        sides = np.sqrt(compute_box_area(boxes))
        side_p10, side_p20, side_median = np.quantile(sides, [0.1, 0.2, 0.5]).tolist()
        class_means = np.bincount(class_ids, np.log(sides))[class_ids] / class_counts
        size_spread = math.exp(np.std(np.log(sides) - class_means))
        image_side = statistics.median(max(sample.size) for sample in dataset.train)
        return cls(side_p10, side_p20, side_median, length_p90, size_spread, image_side)


def resolve_config(config: Config, dataset: Dataset) -> ResolvedConfig:
    """Return `config` with a value for each `auto` and with a duration, selected for `dataset`."""
    objects = ObjectStatistics.from_dataset(dataset)
    geometry = _select_geometry(config, objects, config.time_limit or DEFAULT_SECONDS)
    has_small_crops = bool(geometry.scale) and geometry.size <= MIN_CROP_SIZE
    # Stride 32 adds nothing for objects that fit small crops, unless `frozen` includes that stage.
    is_coco = config.weights == COCO_NAME
    deep_backbone = "mobilenetv4" if is_coco else "mobilenetv4_short"
    needs_stride_32 = not has_small_crops or config.frozen == 4
    needs_stride_32 = len(config.neck) > 2 if isinstance(config.neck, list) else needs_stride_32
    config = _replace_auto(config, backbone=deep_backbone if needs_stride_32 else "mobilenetv4_stride16")

    inputs_per_epoch = len(dataset.train) * geometry.count_inputs_per_image(dataset.train)
    epoch_seconds = inputs_per_epoch * ((geometry.size**2 + INPUT_OVERHEAD_PIXELS) / PIXELS_PER_SECOND)
    epochs = config.epochs
    if not epochs and not config.time_limit:
        epochs = int(np.clip(round(DEFAULT_SECONDS / epoch_seconds), *DEFAULT_EPOCH_RANGE))
    seconds = config.time_limit or (epochs or 0) * epoch_seconds
    is_long = seconds >= LONG_RUN_SECONDS

    # A run that does not overfit improves until its end, so a long EMA would only lag.
    may_overfit = config.pretrained and is_long and seconds / epoch_seconds >= OVERFITTING_EPOCHS
    fpn_channels = (WIDE_NECK_CHANNELS if is_long else NECK_CHANNELS) if config.backbone_spec.supports_neck else 0
    stage_count = config.backbone_spec.stage_count
    # The features of a trained detector already fit, except for objects that are small enough for small crops.
    adaptation = WEAK_ADAPTATION if (is_coco or config.finetune) and not has_small_crops else STRONG_ADAPTATION
    config = _replace_auto(
        config,
        neck=COCO_NECK[: stage_count - 1] if is_coco else fpn_channels,
        frozen=min(_select_frozen_stages(config, seconds, has_small_crops), stage_count),
        box_weight=config.loss_spec.box_weight,
        lr=adaptation.lr,
        backbone_lr=adaptation.backbone_lr,
        average="long" if may_overfit and not has_small_crops else True,
    )
    augment = _replace_auto(
        config.augment,
        zoom=round(float(np.clip(objects.size_spread, *ZOOM_RANGE)), 2),  # more would hide the size as a class cue
        mosaic=adaptation.mosaic,
    )
    patches = sample_patches(dataset) if "auto" in (augment.flip, augment.color) else {}
    if augment.flip == "auto":  # rotations help small objects, and hurt large upright ones
        augment.flip = select_flip(patches, try_rotations=has_small_crops)
    if augment.color == "auto":
        augment.color = select_color_jitter(patches)
    resolved = ResolvedConfig.parse(
        dict(config) | vars(geometry) | {"epochs": epochs, "augment": dict(augment)}, "auto"
    )
    if resolved.frozen > stage_count:
        raise InputError(f"frozen is {config.frozen}, but the {config.backbone} backbone has {stage_count} stages")
    if resolved.frozen and not config.pretrained and not config.finetune:
        raise InputError(f"frozen is {config.frozen}, which would keep random weights", "Set frozen=0")
    return resolved


def describe_config(config: ResolvedConfig, dataset: Dataset) -> str:
    """Return a sentence that summarizes the choices of `config` for `dataset`."""
    duration = _format_count(config.epochs, "epoch") if config.epochs else f"{config.time_limit:,.0f} s"
    inputs = f"whole images at {config.size} px"
    if config.scale:
        median = ObjectStatistics.from_dataset(dataset).side_median * config.scale
        inputs = f"images scaled to {config.scale} px, where the median object spans {median:.0f} px"
        inputs = inputs if config.size == config.scale else f"{config.size} px crops of {inputs}"
    return (
        f"Training {config.backbone} for {duration}, with {_format_count(config.frozen, 'stage')} frozen, on {inputs}"
    )


def select_validation_samples(config: ResolvedConfig, dataset: Dataset) -> list[Sample]:
    """Return the validation split of `dataset`, or an evenly spaced subset if `config.time_limit` is short."""
    sizes = (config.input_geometry.get_scaled_size(sample.size) for sample in dataset.val)
    seconds = sum(size.prod() + INPUT_OVERHEAD_PIXELS for size in sizes) / (PREDICTION_SPEEDUP * PIXELS_PER_SECOND)
    if not config.time_limit or seconds <= MAX_VALIDATION_FRACTION * config.time_limit:
        return dataset.val
    count = max(round(len(dataset.val) * MAX_VALIDATION_FRACTION * config.time_limit / seconds), MIN_VALIDATION_IMAGES)
    return select_evenly_spaced(dataset.val, count)


def select_evenly_spaced(samples: Sequence[Sample], count: int) -> list[Sample]:
    """Return `count` evenly spaced `samples`, or all of them if there are fewer."""
    return [samples[index] for index in np.linspace(0, len(samples) - 1, min(count, len(samples))).astype(int)]


def _replace_auto[S: Settings](settings: S, **values: Any) -> S:
    """Return a copy of `settings` in which each key of `values` that is `auto` has its value."""
    return settings.model_copy(update={key: values[key] for key in values if getattr(settings, key) == "auto"})


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _select_geometry(config: Config, objects: ObjectStatistics, seconds: float) -> InputGeometry:
    """Resolve `scale`, `size` and `keep_aspect` of `config` for `objects` and a run of `seconds`."""
    can_scale = config.backbone_spec.supports_scale and config.neck != 0 and config.keep_aspect is not False
    if config.scale not in ("auto", None) and not can_scale:
        raise InputError(
            f"scale is {config.scale}, which needs a network with a neck and images that keep their aspect ratio",
            "Remove scale, and set size to the side of the square input",
        )
    # A larger crop leaves too few steps. The budget grows slowly with the duration, as more steps also help.
    crop_budget = min(256 * (seconds / 100) ** CROP_GROWTH_EXPONENT, 448)
    crop_budget *= 1 if config.pretrained else RANDOM_INIT_CROP_FACTOR
    if config.scale is None or (config.scale == "auto" and (config.size != "auto" or not can_scale)):
        size = min(_select_scale(objects, crop_budget), MAX_SQUARE_SIZE) if config.size == "auto" else config.size
        return InputGeometry(size, keep_aspect=config.keep_aspect is True)

    uses_crops = config.augment.crop == "zoom"  # the other crop modes are relative to the whole image
    crop_fraction = min(CONTEXT_FACTOR * objects.length_p90, 1) if uses_crops else 1  # of the image's longer side
    scale = _select_scale(objects, crop_budget / crop_fraction) if config.scale == "auto" else config.scale
    if not uses_crops and config.size not in ("auto", scale):
        raise InputError(f"augment.crop={config.augment.crop} uses whole images", "Remove size, or use zoom")
    size = min(_select_crop_size(crop_fraction * scale, crop_budget), scale) if config.size == "auto" else config.size
    return InputGeometry(size if uses_crops else scale, keep_aspect=True, scale=scale)


def _select_scale(objects: ObjectStatistics, scale_budget: float) -> int:
    """Return the scale that `objects` need, within `scale_budget` unless that would make the smallest undetectable."""
    detail_scale = min(MEDIAN_OBJECT_SIDE / objects.side_median, objects.image_side, MAX_DETAIL_SCALE)
    target_scale = max(SMALL_OBJECT_SIDE / objects.side_p20, detail_scale, MIN_SCALE)
    required_scale = 32 * math.ceil(MIN_OBJECT_SIDE / objects.side_p10 / 32)
    return min(max(_round_to_stride(min(target_scale, scale_budget)), required_scale), MAX_SCALE)


def _select_crop_size(min_size: float, crop_budget: float) -> int:
    """Return MIN_CROP_SIZE if that reaches `min_size`, and otherwise at least `crop_budget`.

    Larger objects need stride 32, whose receptive field a smaller crop would fill with padding instead of context.
    """
    if _round_to_stride(min_size) <= MIN_CROP_SIZE:
        return MIN_CROP_SIZE
    return _round_to_stride(min(max(min_size, crop_budget), 1.5 * crop_budget))


def _select_frozen_stages(config: Config, seconds: float, has_small_crops: bool) -> int:
    """Return the frozen stage count for a run of `seconds`. Small objects depend on the early stages."""
    if not config.pretrained:
        return 0
    if has_small_crops:
        return 1
    return 3 if seconds < SHORT_RUN_SECONDS else 2 if seconds < LONG_RUN_SECONDS else 1


def _round_to_stride(pixels: float) -> int:
    return 32 * max(round(pixels / 32), 2)

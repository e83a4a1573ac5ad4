"""A seeded synthetic dataset, as in the tutorial: shapes rendered on cluttered backgrounds."""

from functools import partial

import numpy as np

from toyssd._runtime import cv2
from toyssd.boxes import box_iou
from toyssd.datasets.dataset import Dataset, Sample

# The radius of each vertex, in angular order.
SHAPES = {"star": [1, 0.45] * 5, "square": [1] * 4, "triangle": [1] * 3}
YELLOW = (250, 215, 20)
SIDE_RANGE = (0.15, 0.5)  # of a shape's box, as a fraction of the image


def generate(images: int = 1000, classes: int = 3, objects: int = 3, size: int = 256, seed: int = 0) -> Dataset:
    """Return `images` training images with 1 to `objects` shapes each, and a tenth as many for validation.

    The images are `size` pixels square, depend on `seed`, and are rendered when read. The `classes` differ in shape
    only, as colours are random. A single class is always yellow, like the tutorial's single object.

    >>> generate(20).train[0].read().shape
    (256, 256, 3)
    """
    splits = {
        name: [
            _generate_sample(f"{name}-{index:04d}", (seed, split_id, index), classes, objects, size)
            for index in range(count)
        ]
        for split_id, (name, count) in enumerate([("train", images), ("val", max(images // 10, 2))])
    }
    return Dataset(list(SHAPES)[:classes], splits, ["Generated images of shapes"])


def _generate_sample(name: str, seed: tuple[int, ...], classes: int, objects: int, size: int) -> Sample:
    rng = np.random.default_rng(seed)
    count = rng.integers(1, objects + 1)
    polygons: list[np.ndarray] = []
    boxes, class_ids = np.zeros((0, 4)), list[int]()
    for _ in range(20 * count):
        radii = np.array(list(SHAPES.values())[class_id := int(rng.integers(classes))])
        angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
        points = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        points -= points.min(axis=0)
        points *= rng.uniform(*SIDE_RANGE) / points.max()
        points += rng.uniform(0, 1 - points.max(axis=0))
        box = np.concatenate([points.min(axis=0), points.max(axis=0)])
        if box_iou(box, boxes).sum() < 0.03:
            polygons, boxes, class_ids = [*polygons, points], np.vstack([boxes, box]), [*class_ids, class_id]
        if len(class_ids) == count:
            break
    flags = np.zeros(len(class_ids), bool)
    source = partial(_render_image, polygons, size, (*seed, 1), YELLOW if classes == 1 else None)
    return Sample(name, source, (size, size), boxes, np.array(class_ids), flags, flags, digest=f"{seed}{size}")


def _render_image(
    polygons: list[np.ndarray], size: int, seed: tuple[int, ...], fill: tuple[int, ...] | None
) -> np.ndarray:
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.integers(60, 196, (4, 4, 3), np.uint8), (size, size), interpolation=cv2.INTER_CUBIC)
    for x, y, u, v, *color in (rng.random((24, 7)) * ([size] * 4 + [255] * 3)).astype(int).tolist():
        if u % 3:
            cv2.circle(image, (x, y), 2 + u // 24, color, -1 if v % 2 else 1, cv2.LINE_AA)
        else:
            cv2.line(image, (x, y), (u, v), color, 1 + v % 2, cv2.LINE_AA)
    for points in polygons:
        background_color = image[tuple((points.mean(axis=0)[::-1] * size).astype(int))]
        color = (background_color + rng.integers(70, 186, 3)) % 256  # contrasts with the background
        cv2.fillPoly(
            image, [((points * size - 0.5) * 16).round().astype(np.int32)], fill or color.tolist(), cv2.LINE_AA, 4
        )
    return image

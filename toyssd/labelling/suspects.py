"""Ranking likely annotation errors by how much a model disagrees with each annotation.

A disagreement is weighted by the model's reliability on similar objects in the same dataset. All error types therefore
share one ranking, and objects that the model often misses do not dominate it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from toyssd.boxes import box_iou, compute_box_area, compute_intersection_area, corners_to_centers, normalize_boxes
from toyssd.datasets.dataset import Sample
from toyssd.evaluation.matching import LOCALIZATION_IOU, MATCH_IOU, BoxTable
from toyssd.inference.detections import Detections

MIN_CONFIDENCE = 0.1  # an annotation without a matching detection of this score is undetected
CONFIDENT_SCORE = 0.5  # an annotation whose detections add up to this score is never spurious
IOU_MARGIN = 0.05  # below the 10th percentile of its group, for an annotation to be loose
FREQUENCY_EXPONENT = 12  # how fast suspicion falls with the frequency of a disagreement
MIN_SUSPICION = 0.05  # to be listed
GROUP_SIZE = 40  # annotations of one class and of similar area, over which reliability is measured


class Suspect(NamedTuple):
    """One likely annotation error. Boxes are xyxy in pixels."""

    sample: Sample
    kind: str  # missing, wrong_class, loose or spurious
    box: list[float]  # of the annotation; for `missing`, of the detection
    label: str | None
    predicted: str | None
    predicted_box: list[float] | None
    confidence: float | None  # the detection's score
    score: float  # the suspicion, from 0 to 1


class Reliability(NamedTuple):
    """For each annotation, the model's result on it and on its group. Each field has one item per annotation."""

    confidence: np.ndarray  # the score of its best matching detection, or 0
    group_recall: np.ndarray  # at MIN_CONFIDENCE
    group_confidence: np.ndarray  # the median
    group_iou: np.ndarray  # the 10th percentile among the detected annotations


def find_suspects(
    samples: Sequence[Sample], detections: Sequence[Detections], is_trained: ArrayLike = False
) -> list[Suspect]:
    """Return the suspects in `samples` by descending score. `detections` has one unthresholded item per sample.

    `is_trained` marks the samples that trained the model. It is more accurate on those, so they are measured apart.
    """
    table, is_trained = BoxTable.from_samples(samples, detections), np.broadcast_to(is_trained, len(samples))
    areas = np.concatenate([compute_box_area(sample.boxes) for sample in samples])
    reliability = map(Reliability, *map(table.split_gts, _measure_reliability(table, areas, is_trained)))
    images = zip(samples, detections, reliability, table.split_detections(_estimate_precision(table, is_trained)))
    suspects = [suspect for image in images for suspect in _find_image_suspects(*image)]
    suspects = _sort_by_score(_discount_repeats(_sort_by_score(suspects)))
    suspects = _sort_by_score(_discount_frequent(suspects, len(areas)))
    return [suspect for suspect in suspects if suspect.score >= MIN_SUSPICION]


def _sort_by_score(suspects: Iterable[Suspect]) -> list[Suspect]:
    return sorted(suspects, key=lambda suspect: -suspect.score)


def _discount_repeats(suspects: Iterable[Suspect]) -> Iterator[Suspect]:
    """Lower the score of `suspects` that repeat a class and position: a fixed camera repeats its false positives."""
    repeat_counts = Counter[tuple[object, ...]]()
    for suspect in suspects:
        if suspect.kind == "missing":
            center = normalize_boxes(corners_to_centers(suspect.box), suspect.sample.size)[:2]
            repeat_counts[key := (suspect.predicted, *(100 * center).astype(int).tolist())] += 1
            suspect = suspect._replace(score=suspect.score / repeat_counts[key] ** 0.5)
        yield suspect


def _discount_frequent(suspects: Iterable[Suspect], annotation_count: int) -> Iterator[Suspect]:
    """Lower the score of the sorted `suspects` by the number of higher ones of their kind, per `annotation_count`.

    A frequent, weak disagreement is usually an error of the model. A confident one is barely discounted.
    """
    kind_counts = Counter[str]()
    for suspect in suspects:
        rarity = annotation_count / (annotation_count + kind_counts[suspect.kind])
        kind_counts[suspect.kind] += 1
        yield suspect._replace(score=suspect.score * rarity ** (FREQUENCY_EXPONENT * (1 - suspect.score)))


def _measure_reliability(table: BoxTable, areas: np.ndarray, is_trained: np.ndarray) -> Reliability:
    """Group the annotations of `table` by class, by `is_trained` of their image and by `areas`, and measure each."""
    pairs = np.flatnonzero(table.pair_same_class & (table.pair_ious >= MATCH_IOU))
    gts, first_indices = np.unique(table.pair_gts[pairs], return_index=True)  # the pair with the highest score
    result, ious, pairs = Reliability(*np.zeros((4, len(areas)))), np.zeros(len(areas)), pairs[first_indices]
    result.confidence[gts], ious[gts] = table.scores[table.pair_detections[pairs]], table.pair_ious[pairs]
    keys = 2 * table.gt_class_ids + is_trained[table.gt_image_indices]
    for key in np.unique(keys[~table.gt_ignored]):
        members = np.flatnonzero((keys == key) & ~table.gt_ignored)
        for group in np.array_split(members[np.argsort(areas[members])], max(len(members) // GROUP_SIZE, 1)):
            is_detected = result.confidence[group] >= MIN_CONFIDENCE
            result.group_recall[group] = is_detected.sum() / (len(group) + 1)
            result.group_confidence[group] = np.median(result.confidence[group])
            result.group_iou[group] = np.quantile(ious[group][is_detected], 0.1) if is_detected.any() else MATCH_IOU
    return result


def _estimate_precision(table: BoxTable, is_trained: np.ndarray) -> np.ndarray:
    """Return, for each detection in `table`, the fraction of similar detections that lie on an annotation.

    Similar detections have the same class, the same `is_trained` of their image, and about the same score.
    """
    is_annotated = table.match(table.pair_ious >= MATCH_IOU, exclusive=False) >= 0
    precision, keys = np.zeros(len(table.scores)), 2 * table.class_ids + is_trained[table.image_indices]
    for key in np.unique(keys):
        members = np.flatnonzero(keys == key)
        members = members[np.argsort(table.scores[members])]
        scores, annotated_counts = table.scores[members], np.append(0, is_annotated[members].cumsum())
        low, high = (np.searchsorted(scores, scores + offset) for offset in (-0.05, 0.1))
        precision[members] = (annotated_counts[high] - annotated_counts[low] + 1) / (high - low + 1)
    return precision


def _find_image_suspects(
    sample: Sample, detections: Detections, reliability: Reliability, precision: np.ndarray
) -> Iterator[Suspect]:
    """Yield the most likely error of each annotation of `sample`, then the `detections` that have no annotation."""
    gt_boxes, scores = sample.pixel_boxes, detections.scores
    iou, same_class = box_iou(detections.boxes, gt_boxes), detections.class_ids[:, None] == sample.class_ids
    is_explained = np.zeros(len(detections), bool)  # by a suspect annotation

    def make_suspect(kind: str, gt: int | None, index: int | None, score: float) -> Suspect:
        predicted, confidence, predicted_box, _ = (None,) * 4 if index is None else detections[index]
        label = None if gt is None else detections.classes[sample.class_ids[gt]]
        box = (detections.boxes[index] if gt is None else gt_boxes[gt]).tolist()
        return Suspect(sample, kind, box, label, predicted, predicted_box, confidence, float(score))

    class_iou = np.pad(iou * same_class, ((0, 0), (0, 2)))
    second_iou, best_iou = np.sort(class_iou, axis=1)[:, -2:].T
    for gt in np.flatnonzero(~sample.ignored).tolist():
        confidence, group_recall, group_confidence, group_iou = (column[gt] for column in reliability)
        other_iou = np.where(class_iou[:, gt] == best_iou, second_iou, best_iou)  # with any annotation but `gt`
        is_available = other_iou < np.maximum(iou[:, gt], MATCH_IOU)
        other_class_scores = scores * ((other_iou < MATCH_IOU) & ~same_class[:, gt] & (iou[:, gt] >= MATCH_IOU))
        same_class_scores = scores * (is_available & same_class[:, gt] & (iou[:, gt] >= LOCALIZATION_IOU))
        other_score, same_score = other_class_scores.max(initial=0), same_class_scores.max(initial=0)
        # A model partly fits a wrong annotation, so a score below the median of its group is evidence too.
        expected_score = max(group_confidence, MIN_CONFIDENCE)
        object_deficit = max(1 - (other_score + same_score) / min(expected_score, CONFIDENT_SCORE), 0)
        class_deficit = max(1 - confidence / expected_score, 0)
        weight = group_recall**4 * group_confidence**0.5  # near 0 for a group with many false negatives
        candidates = [("spurious", None, weight * object_deficit**1.5)]
        if other_score:
            suspicion = max(other_score - confidence, other_score * class_deficit)
            candidates.append(("wrong_class", other_class_scores.argmax(), suspicion))
        if same_score:
            iou_deficit = np.clip((group_iou - IOU_MARGIN - iou[same_class_scores.argmax(), gt]) / 0.2, 0, 1)
            candidates.append(("loose", same_class_scores.argmax(), iou_deficit * same_score))
        kind, index, score = max(candidates, key=lambda candidate: candidate[2])
        if index is not None and score >= MIN_SUSPICION:
            is_explained[index] = True
        yield make_suspect(kind, gt, index, score)

    # A part of an annotated object, or a box around several, is not a missing annotation.
    coverage = (
        compute_intersection_area(detections.boxes, gt_boxes)
        / np.maximum(compute_box_area(detections.boxes), 1e-9)[:, None]
    )
    overlap = np.maximum(coverage * (same_class | sample.crowd), iou / MATCH_IOU).max(axis=1, initial=0)
    novelty, listed = 1 - overlap.clip(0, 1) ** 2, list[int]()
    for index in np.flatnonzero(~is_explained & (scores >= MIN_CONFIDENCE / 2) & (novelty > 0)).tolist():
        if box_iou(detections.boxes[index], detections.boxes[listed]).max(initial=0) < MATCH_IOU:  # of any class
            listed.append(index)
            yield make_suspect("missing", None, index, scores[index] * precision[index] * novelty[index])

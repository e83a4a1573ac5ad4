"""Multi-object tracking with Norfair: a Kalman filter per object, matched to detections of its class by IoU."""

from collections.abc import Generator, Iterable
from dataclasses import replace

import numpy as np

from toyssd._runtime.platform_support import format_install_command
from toyssd.errors import SetupError
from toyssd.inference.detections import Detections

MIN_MATCH_IOU = 0.1  # between a detection and the predicted box of a track
CONFIRMATION_DELAY = 2  # matches after the first detection that confirm a track, so that a flicker is not counted
MAX_MISSED_FRAMES = 30  # an object that returns later, or was tracked for fewer frames than it is absent, gets a new id


def track_objects(frames: Iterable[Detections]) -> Generator[Detections]:
    """For each of the consecutive `frames`, yield its detections that belong to a confirmed track, with `track_ids`."""
    try:
        import norfair
    except ImportError as error:
        raise SetupError(
            "Tracking requires the extra `track`", f"Run: {format_install_command('norfair-enough')}"
        ) from error

    tracker = norfair.Tracker("iou", 1 - MIN_MATCH_IOU, MAX_MISSED_FRAMES, CONFIRMATION_DELAY)
    for number, frame in enumerate(frames):
        inputs = [
            norfair.Detection(np.reshape(box, (2, 2)), data=(number, index), label=class_id)
            for index, (box, _, class_id) in enumerate(frame.rows())
        ]
        id_by_detection = {track.last_detection.data: track.id for track in tracker.update(inputs)}
        track_ids = np.array([id_by_detection.get((number, index), -1) for index in range(len(frame))], int)
        yield replace(frame, track_ids=track_ids)[track_ids >= 0]

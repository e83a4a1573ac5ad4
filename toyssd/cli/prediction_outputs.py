"""The outputs of `toyssd predict`: annotated images and videos, JSON, CSV and annotation files."""

import logging
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import batched, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toyssd._runtime import get_thread_count
from toyssd.cli.prediction_tables import TableWriter, open_tables
from toyssd.datasets.class_names import format_class_names
from toyssd.errors import InputError, Interrupted
from toyssd.inference.detections import Detections, encode_image
from toyssd.inference.predictor import ErrorHandler, Predictor, check_frame_stride, detect_frames, open_video
from toyssd.inference.sources import MediaSource, Url, find_sources, is_video, resolve_image
from toyssd.utils.file_writing import check_replaceable, write_file
from toyssd.utils.output_manifest import OutputKind
from toyssd.utils.progress import create_progress_bar
from toyssd.utils.signals import catch_signals

if TYPE_CHECKING:
    from toyssd.inference.video_reader import VideoReader

log = logging.getLogger(__name__)

ImageResult = tuple[MediaSource, Detections]


@dataclass
class OutputPaths:
    """The path of each file in the output directory."""

    directory: Path | None = None
    drawings: dict[MediaSource, Path] = field(default_factory=dict)  # by source
    annotations: dict[MediaSource, Path] = field(default_factory=dict)
    class_lists: set[Path] = field(default_factory=set)
    show_labels: bool = True  # in the drawings


def predict_files(
    detector: Predictor,
    names: Sequence[Any],
    directory: Path | None = None,
    json_path: Path | None = None,
    csv_path: Path | None = None,
    labels: str | None = None,
    show_labels: bool = True,
    frame_stride: int = 1,
    track: bool = False,
    **options: Any,
) -> list[InputError]:
    """Run `detector` on the sources in `names`. `frame_stride`, `track` and `options` are as for `predict`.

    `directory` receives the drawings, and the annotations in the format `labels`. Returns the error of each source
    that could not be read completely. Ctrl-C and SIGTERM keep the results so far, and then raise `Interrupted` unless
    they ended a live source.
    """
    errors: list[InputError] = []

    def report_error(source: object, error: InputError) -> None:
        errors.append(error)
        log.warning("%s", error)

    check_frame_stride(frame_stride)
    sources = find_sources(names, report_error)
    videos = dict.fromkeys(filter(is_video, sources))
    images = [source for source in sources if source not in videos]
    if labels and videos and not images:
        raise InputError("--labels writes annotations for images, but all sources are videos", "Use --json or --csv")
    if track and images and not videos:
        raise InputError("--track requires a video, but all sources are images")
    outputs = _plan_outputs(sources, images, directory, labels) if directory else OutputPaths()
    outputs.show_labels = show_labels
    files = [source for source in sources if isinstance(source, Path)]
    if conflicts := {file.resolve() for file in files} & {path.resolve() for path in outputs.drawings.values()}:
        raise InputError(f"{min(conflicts)} is a source, and would be overwritten", "Choose another --output")
    output_paths = [*outputs.drawings.values(), *outputs.annotations.values(), *outputs.class_lists]
    check_replaceable(*output_paths, *filter(None, [json_path, csv_path]))
    annotations = None
    if directory and labels:
        from toyssd.labelling.annotation_writer import AnnotationWriter  # slow to import

        annotations = AnnotationWriter(directory, outputs.annotations)
        check_replaceable(annotations.record_file)

    with catch_signals() as signals, open_tables(json_path, csv_path, track) as tables:
        results = _write_drawings(_detect_images(detector, images, options, report_error), outputs, signals)
        for source, detections in create_progress_bar(results, "Predicting", len(images)):
            tables.write_detections(source, detections)
            if annotations:
                annotations.add_image(source, detections)
        if annotations:
            annotations.write_files()
        if tables.entry_count:
            log.info("Found %s in %d images", _format_counts(tables.class_counts), tables.entry_count)
        ended_live_source = False
        for source in takewhile(lambda _: not signals, videos):
            try:
                video = open_video(source, frame_stride)
            except InputError as error:
                report_error(source, error)
                continue
            with closing(detect_frames(detector, video, report_error, track, **options)) as frames:
                _write_video(source, video, frames, tables, outputs, signals)
            ended_live_source = video.is_live
        if not tables.entry_count:
            raise InputError("No source could be read, so nothing was written")
    for path in outputs.class_lists:
        write_file(path, format_class_names(detector.classes), manifest_directory=directory)
    log.info("Wrote %s", " and ".join(str(path) for path in (directory, json_path, csv_path) if path))
    if signals and not ended_live_source:
        log.warning("Interrupted: the outputs contain the first %d images and frames", tables.entry_count)
        raise Interrupted(signals[0])
    if errors:
        log.warning("%d sources were skipped or incomplete", len(errors))
    return errors


def _detect_images(
    detector: Predictor, images: Sequence[MediaSource], options: dict[str, Any], on_error: ErrorHandler
) -> Iterator[ImageResult]:
    paths = [image for image in images if isinstance(image, Path)]
    for detections in detector.detect(paths, on_error=on_error, **options):
        assert isinstance(detections.source, Path)
        yield detections.source, detections
    for url in (image for image in images if isinstance(image, Url)):
        try:
            image = resolve_image(url)
        except InputError as error:
            on_error(url, error)
        else:
            yield url, next(detector.detect([image], **options))


def _write_video(
    source: MediaSource,
    video: VideoReader,
    frames: Iterator[Detections],
    tables: TableWriter,
    outputs: OutputPaths,
    signals: list[int],
) -> None:
    """Write the detections in `frames` until `video` ends or `signals` is not empty, and log a summary."""
    from toyssd.inference.video_writer import open_video_writer  # PyAV is slow to import

    class_counts, track_labels, frame_count = Counter[str](), dict[int, str](), 0
    with ExitStack() as stack:
        if path := outputs.drawings.get(source):
            frame_rate = video.frame_rate / video.frame_stride
            write_frame = stack.enter_context(open_video_writer(path, outputs.directory, frame_rate))
        if video.is_live:
            log.info("Reading %s. Press Ctrl-C to stop", source)
        total = math.ceil(video.frame_count / video.frame_stride) or None
        for detections in create_progress_bar(frames, "Predicting", total, unit=" frames"):
            tables.write_detections(source, detections)
            class_counts.update(detections.labels)
            if detections.track_ids is not None:
                track_labels |= zip(detections.track_ids.tolist(), detections.labels)
            frame_count += 1
            if path:
                write_frame(detections, outputs.show_labels)
            if signals:
                break
    counts = ", ".join(f"{count / frame_count:.1f} {name}" for name, count in class_counts.most_common())
    mean_count = class_counts.total() / frame_count
    log.info("%s: %d frames, with %.1f objects per frame%s", source, frame_count, mean_count, counts and f": {counts}")
    if track_labels:
        log.info("%d distinct objects: %s", len(track_labels), _format_counts(Counter(track_labels.values())))


def _format_counts(class_counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in class_counts.most_common()) or "nothing"


def _plan_outputs(
    sources: Sequence[MediaSource], images: Sequence[MediaSource], directory: Path, labels: str | None
) -> OutputPaths:
    """Mirror the sources' subdirectories in `directory`. Sources that share a stem keep their suffixes."""
    files = [source for source in sources if isinstance(source, Path)]
    common_directory = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files] or ["."])
    relative: dict[MediaSource, Path] = {file: Path(os.path.relpath(file, common_directory)) for file in files}
    for index, source in enumerate((source for source in sources if source not in relative), 1):
        name = re.sub(r"\W+", "-", str(source).partition("://")[2] or str(source)).strip("-")[:100]
        relative[source] = Path(name if len(sources) == 1 else f"{index}-{name}")
    stems = Counter(str(path.with_suffix("")).casefold() for path in relative.values())

    def get_path(parent: Path, source: MediaSource, suffix: str) -> Path:
        path = relative[source]
        is_shared = stems[str(path.with_suffix("")).casefold()] > 1 and path.suffix != suffix
        return parent / (path.with_name(path.name + suffix) if is_shared else path.with_suffix(suffix))

    suffixes = dict.fromkeys(sources, ".mp4")
    suffixes |= {image: ".png" if relative[image].suffix.lower() == ".png" else ".jpg" for image in images}
    outputs = OutputPaths(directory, {source: get_path(directory, source, suffixes[source]) for source in sources})
    if labels:
        suffix = ".xml" if labels == "voc" else ".txt"
        outputs.annotations = {image: get_path(directory / "labels", image, suffix) for image in images}
    if labels == "yolo":
        outputs.class_lists = {path.with_name("classes.txt") for path in outputs.annotations.values()}
    return outputs


def _write_drawings(results: Iterator[ImageResult], outputs: OutputPaths, signals: list[int]) -> Iterator[ImageResult]:
    """Write the drawings of `results` to `outputs` and yield them, until `signals` is not empty.

    A chunk is drawn in parallel while the network is idle, because a busy core stalls all of its threads.
    """

    def write_drawing(result: ImageResult) -> ImageResult:
        source, detections = result
        if path := outputs.drawings.get(source):
            content = encode_image(detections.draw(labels=outputs.show_labels), path.suffix)
            write_file(path, content, OutputKind.DRAWING, manifest_directory=outputs.directory)
        return result

    with ThreadPoolExecutor(get_thread_count()) as pool:
        for chunk in batched(results, 2 * get_thread_count(), strict=False):
            yield from list(pool.map(write_drawing, chunk))
            if signals:
                return

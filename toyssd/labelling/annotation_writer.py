"""The annotation files of `toyssd predict --labels`, and their pre-label record."""

from collections.abc import Mapping
from pathlib import Path

from toyssd.boxes import normalize_boxes
from toyssd.datasets.formats.voc import to_voc
from toyssd.datasets.formats.yolo import to_yolo
from toyssd.datasets.prelabels import RECORD_FILE, Prelabel, format_record, read_prelabels
from toyssd.datasets.similarity import compute_image_digest
from toyssd.inference.detections import Detections
from toyssd.inference.sources import MediaSource
from toyssd.utils.file_writing import write_file
from toyssd.utils.output_manifest import OutputKind


class AnnotationWriter:
    """Collects the annotation file for each source in `paths`, which are under `directory`/labels."""

    def __init__(self, directory: Path, paths: Mapping[MediaSource, Path]) -> None:
        self._directory, self._paths, self._texts = directory, paths, dict[Path, str]()
        self.record_file = directory / "labels" / RECORD_FILE
        self._prelabels = read_prelabels(filter(Path.is_file, [self.record_file]))

    def add_image(self, source: MediaSource, detections: Detections) -> None:
        """Add the annotation file of `source`, with `detections` as its boxes."""
        path, size = self._paths[source], detections.size
        rows, name = [(box, class_id) for box, _, class_id in detections.rows()], Path(str(source)).name
        self._texts[path] = (
            to_voc(name, size, rows, detections.classes) if path.suffix == ".xml" else to_yolo(size, rows)
        )
        name, digest = (name, compute_image_digest(source)) if isinstance(source, Path) else (path.name, "")
        boxes = normalize_boxes(detections.boxes, size).round(6).tolist()
        self._prelabels.append(Prelabel(name=name, digest=digest, labels=detections.labels, boxes=boxes))

    def write_files(self) -> None:
        """Write the record and then the annotation files, so that no interruption leaves a file unrecorded."""
        if self._texts:
            write_file(self.record_file, format_record(self._prelabels), manifest_directory=self._directory)
        for path, text in self._texts.items():
            write_file(path, text, OutputKind.PRELABEL, manifest_directory=self._directory)

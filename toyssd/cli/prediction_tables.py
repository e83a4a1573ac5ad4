"""Detections as JSON and CSV."""

import csv
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from toyssd.inference.detections import Detections
from toyssd.utils.file_writing import escape_csv_cell, write_atomically

COLUMNS = ("filename", "frame", "width", "height", "class", "score", "xmin", "ymin", "xmax", "ymax")


class TableWriter:
    """Streams results to `json_file` and `csv_file`, in constant memory. `track` adds the column `track_id`."""

    def __init__(self, json_file: TextIO | None, csv_file: TextIO | None, track: bool) -> None:
        self.json_file, self.csv_writer = json_file, csv.writer(csv_file) if csv_file else None
        self.entry_count, self.class_counts = 0, Counter[str]()
        self.columns = COLUMNS + ("track_id",) * track
        if self.csv_writer:
            self.csv_writer.writerow(self.columns)

    def write_detections(self, source: object, result: Detections) -> None:
        """Write `result`, the detections of one image or frame of `source`."""
        detections, frame = result.to_list(), result.frame
        if self.json_file:
            timing = {} if frame is None else {"frame": frame, "time": round(result.time or 0, 4)}
            size = dict(zip(("width", "height"), result.size))
            entry: dict[str, object] = {"source": str(source), **timing, **size, "detections": detections}
            entry |= {"limit_reached": True} if result.limit_reached else {}
            self.json_file.write((",\n" if self.entry_count else "[\n") + json.dumps(entry, ensure_ascii=False))
        if self.csv_writer:
            prefix = escape_csv_cell(str(source)), frame, *result.size
            rows = [
                [*prefix, escape_csv_cell(d["label"]), d["score"], *d["box"], d.get("track_id")] for d in detections
            ]
            self.csv_writer.writerows(row[: len(self.columns)] for row in rows or [[*prefix, *[None] * 7]])
        self.entry_count += 1
        self.class_counts.update(result.labels)


@contextmanager
def open_tables(json_path: Path | None, csv_path: Path | None, track: bool = False) -> Iterator[TableWriter]:
    """Yield a writer for `json_path` and `csv_path`, which are written atomically when the context ends.

    With `track`, the rows also have a track id.
    """
    with ExitStack() as stack:

        def open_output(path: Path) -> TextIO:
            temporary_path = stack.enter_context(write_atomically(path))
            return stack.enter_context(temporary_path.open("w", encoding="utf-8", errors="replace", newline=""))

        json_file, csv_file = (open_output(path) if path else None for path in (json_path, csv_path))
        yield TableWriter(json_file, csv_file, track)
        if json_file:
            json_file.write("\n]\n")

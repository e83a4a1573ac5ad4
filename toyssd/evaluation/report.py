"""Writing an evaluation as an HTML report and figure files."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from toyssd.evaluation.diagnosis import ERROR_DESCRIPTIONS
from toyssd.evaluation.drawing import draw_errors
from toyssd.utils.file_writing import check_replaceable, write_atomically, write_file
from toyssd.utils.image_transforms import resize_longer_side
from toyssd.utils.output_manifest import OutputKind
from toyssd.visualization import charts
from toyssd.visualization.drawing import make_image_grid
from toyssd.visualization.reports import REPORT_FILE, encode_data_url, encode_image_url, encode_png, render_template

REPORT_FILES = (REPORT_FILE, "worst.jpg", "precision_recall.png", "threshold.png", "confusion.png")
WORST_IMAGE_COUNT = 12


def write_report(result: Any, output_directory: Path, comparison: Any = None) -> Path:
    """Write the report of the `Evaluation` `result` into `output_directory`, and return that directory.

    `comparison` is the `Comparison` whose first model gave `result`, if there is one.
    """
    check_replaceable(*(paths := [output_directory / name for name in REPORT_FILES]))
    report_path, grid_path, *chart_paths = paths
    thresholds = np.linspace(0, 1, 201)
    precision, recall = result.coco.scored_detections.compute_curves(thresholds)
    figures = [
        charts.plot_precision_recall(result.coco.precision[0], result.classes),
        charts.plot_threshold_curves(thresholds, precision, recall, result.threshold),
        charts.plot_confusion_matrix(result.confusion, result.classes),
    ]
    error_counts, images, names, captions = result.count_errors_per_image(), [], [], []
    for index in np.argsort(-error_counts.sum(axis=0), kind="stable")[:WORST_IMAGE_COUNT]:
        sample, detections = result.samples[index], result.detections[index]
        is_confident = detections.scores >= result.threshold
        masks = result.false_positives[index][is_confident], result.false_negatives[index]
        images.append(draw_errors(sample, detections[is_confident], *masks, side=640))
        names.append(sample.name)
        captions.append("{} FP (red), {} FN (blue)".format(*error_counts[:, index]))

    chart_urls = {}
    for path, content in zip(chart_paths, map(encode_png, figures)):
        write_file(path, content)
        chart_urls[path.stem] = encode_data_url("png", content)
    with write_atomically(grid_path, OutputKind.DRAWING) as path:
        titles = [f"{Path(name).name[:22]}: {caption}" for name, caption in zip(names, captions)]
        make_image_grid([resize_longer_side(image, 440) for image in images], titles, columns=3).save(path, quality=90)
    worst_images = zip((encode_image_url(Image.fromarray(image)) for image in images), names, captions)
    values = {"chart_urls": chart_urls, "worst_images": worst_images, "error_descriptions": ERROR_DESCRIPTIONS}
    write_file(report_path, render_template("evaluation.html", result=result, comparison=comparison, **values))
    return output_directory

"""Photos of over 2,000 px: the ONNX file alone beside `predict`, and what aliasing, blur, noise and JPEG cost."""

import json
import logging
import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from common import WORK_DIRECTORY, get_dataset_path, require_env_path
from PIL import Image
from playwright.sync_api import sync_playwright

import toyssd
from toyssd._runtime import cv2
from toyssd.backends.onnx.engine import open_session
from toyssd.boxes import denormalize_boxes
from toyssd.datasets.formats.voc import to_voc
from toyssd.utils.image_transforms import get_image_size, resize_longer_side

CELL_SIZE, GRID_SIZE = (
    700,
    3,
)  # a photo is 3 by 3 images of cards, each 700 px long, so that it has real detail at 2,100 px


def write_photos(directory: Path) -> None:
    dataset, rng = toyssd.load_dataset(get_dataset_path("cards")), np.random.default_rng(0)
    for split, count in (("train", 66), ("val", 22)):
        (directory / split).mkdir(parents=True)
        samples = dataset.splits[split]
        order = np.resize(rng.permutation(len(samples)), (count, GRID_SIZE**2))
        for index, members in enumerate(order):
            photo, rows = Image.new("RGB", (CELL_SIZE * GRID_SIZE,) * 2, "grey"), []
            for cell, sample in enumerate(samples[index] for index in members):
                patch = Image.fromarray(resize_longer_side(sample.read(), CELL_SIZE))
                corner = np.array(divmod(cell, GRID_SIZE)) * CELL_SIZE + rng.integers(
                    CELL_SIZE + 1 - np.array(patch.size)
                )
                photo.paste(patch, tuple(corner.tolist()))
                rows += zip(
                    (denormalize_boxes(sample.boxes, patch.size) + np.tile(corner, 2)).tolist(), sample.class_ids
                )
            photo.save(directory / split / f"{index}.jpg", quality=95)
            (directory / split / f"{index}.xml").write_text(to_voc(f"{index}.jpg", photo.size, rows, dataset.classes))


def degrade_photo(photo: np.ndarray, side: int) -> dict[str, np.ndarray]:
    """Return `photo` resized to a longer side of `side`, once with each degradation."""
    small = resize_longer_side(photo, side)
    noise = np.random.default_rng(0).normal(0, 8, small.shape)
    return {
        "a plain bilinear shrink": cv2.resize(photo, get_image_size(small), interpolation=cv2.INTER_LINEAR),
        "blur of 1 px": cv2.GaussianBlur(small, (0, 0), 1),
        "noise of 8 levels": (small + noise).clip(0, 255).astype(np.uint8),
        "JPEG quality 40": cv2.imdecode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 1),
    }


def detect_in_browser(directory: Path, samples: list[toyssd.Sample], classes: list[str]) -> list[toyssd.Detections]:
    if not (modules := directory / "node_modules").exists():
        modules.symlink_to(require_env_path("TOYSSD_NODE_MODULES", "a node_modules directory with onnxruntime-web"))
    results, handler = [], partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/model.html")
        page.fill("#threshold", "0")
        for sample in samples:
            page.set_input_files("#photo", sample.source)
            page.get_by_text("Found").wait_for()
            entries = json.loads(page.text_content("pre"))
            columns = (np.array([entry[key] for entry in entries]) for key in ("box", "score", "class_id"))
            results.append(toyssd.Detections(*columns, classes, sample.size))
    return results


def main(degrade: float) -> None:
    if not (directory := WORK_DIRECTORY / "large-photos").exists():
        write_photos(directory)
    if not (run := WORK_DIRECTORY / f"large-photos-{degrade}").exists():
        toyssd.fit(data=directory, output=run, epochs=8, augment={"degrade": degrade})
    detector, samples = toyssd.load(run), toyssd.load_dataset(directory).val

    def print_scores(name: str, entries: list[toyssd.Detections]) -> None:
        for sample, detections in zip(samples, entries):
            detections.boxes *= sample.size[0] / detections.size[0]
        scores = toyssd.coco_scores(samples, entries, detector.classes)
        print(f"degrade={degrade}, {name}: {100 * scores.map50:.1f} / {100 * scores.map50_95:.1f}", flush=True)

    print_scores(
        f"predict at {detector.info.size} px", detector.predict([sample.source for sample in samples], threshold=0)
    )
    exported = detector.export(run / "model.onnx", page=True)
    session, results = open_session(exported.read_bytes()), []
    for sample in samples:
        boxes, scores, ids = (output[0] for output in session.run(None, {"images": sample.read()[None]}))
        results.append(
            toyssd.Detections(denormalize_boxes(boxes, sample.size), scores, ids, detector.classes, sample.size)[
                ids >= 0
            ]
        )
    print_scores("the ONNX file alone", results)
    print_scores("its page in Chromium", detect_in_browser(run, samples, detector.classes))
    versions = [degrade_photo(sample.read(), detector.info.size) for sample in samples]
    for name in versions[0]:
        print_scores(name, detector.predict([images[name] for images in versions], threshold=0, bgr=False))


if __name__ == "__main__":
    logging.getLogger("toyssd").setLevel(logging.WARNING)
    for fraction in sys.argv[1:] or (0, toyssd.Config().augment.degrade):
        main(float(fraction))

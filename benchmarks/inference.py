"""Prediction at a model's own scale beside YOLO11n at 640 px with the same class count, on two threads."""

import argparse
import logging
import shutil
import sys
from functools import partial
from itertools import cycle
from pathlib import Path

import av
import numpy as np
import onnxruntime
from accuracy import score_model
from common import (
    WORK_DIRECTORY,
    build_peer_command,
    get_dataset_path,
    measure_process,
    measure_seconds,
    run_json_command,
)

import toyssd
from toyssd.cli.prediction_outputs import predict_files
from toyssd.utils.file_writing import find_unused_path
from toyssd.utils.image_transforms import resize_image, resize_to_square

PEER_SIZE = 640
IMAGE_COUNT = 100
FRAME_COUNT = 100
REPEAT_COUNT = 2


def measure_latencies(files: list[Path], images: list[np.ndarray]) -> list[float]:
    """Return the median milliseconds of each of `files` on its image, interleaved so that all see the same load."""
    options, runs = onnxruntime.SessionOptions(), []
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.force_spinning_stop", "1")
    for file, image in zip(files, images, strict=True):
        session = onnxruntime.InferenceSession(file, options)
        entry = session.get_inputs()[0]
        batch = image[None] if "uint8" in entry.type else image[None].transpose(0, 3, 1, 2).astype(np.float32) / 255
        runs.append(partial(session.run, None, {entry.name: np.ascontiguousarray(batch)}))
    seconds = [[[measure_seconds(run) for _ in range(15)] for run in runs] for _ in range(8)]
    return (1000 * np.median(seconds, axis=(0, 2))).tolist()


def write_clip(samples: list[toyssd.Sample]) -> Path:
    """Write an H.264 video that pans across three of `samples`, and return its path."""
    scene = np.hstack([resize_image(sample.read(), 1440, 1080) for sample in samples[:3]])
    with av.open(path := WORK_DIRECTORY / "clip.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast"}, width=1920, height=1080)
        for left in range(0, 8 * FRAME_COUNT, 8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene[:, left : left + 1920].copy(), "rgb24")))
        container.mux(stream.encode())
    return path


def compare_latencies(exports: list[Path], sample: toyssd.Sample, class_count: int) -> None:
    """Print the latency in onnxruntime of the float and int8 `exports` and of YOLO11n on `sample`, all with NMS."""
    peer = Path(run_json_command(build_peer_command("export", "yolo11n", class_count, PEER_SIZE, "nms")))
    peer_image = resize_to_square(sample.read(), PEER_SIZE, letterbox=True)[0]
    float_ms, int8_ms, peer_ms = measure_latencies([*exports, peer], [sample.read(), sample.read(), peer_image])
    print(f"onnxruntime: {float_ms:.2f} ms against {peer_ms:.2f} ms, ratio {float_ms / peer_ms:.2f}")
    print(f"int8 is {float_ms / int8_ms:.2f} times as fast as float")


def measure_prediction(model: Path, peer: Path, directory: Path, clip: Path) -> dict[str, tuple[float, float]]:
    """Return the seconds that `model` and `peer` take for one image, for `directory` and for `clip`, by title."""
    detector, image = toyssd.load(model), directory / "0.jpg"
    script = f"import toyssd; toyssd.load({str(model)!r}).predict({str(image)!r})"
    launches = [sys.executable, "-c", script], build_peer_command("predict", peer, image)
    image_seconds = np.median([measure_seconds(partial(detector.predict, image)) for _ in range(60)])
    own_seconds = image_seconds, measure_seconds(partial(detector.predict, directory))
    peer_seconds = run_json_command(build_peer_command("predict", peer, image, directory))
    rows = dict(zip(("one image", f"{IMAGE_COUNT} images"), zip(own_seconds, peer_seconds)))
    rows["launch to first result"] = measure_process(launches[0]).seconds, measure_process(launches[1]).seconds
    for title, source in ((f"{IMAGE_COUNT} images", directory), (f"{FRAME_COUNT} frames of 1080p", clip)):
        draw = partial(predict_files, detector, [source], find_unused_path(WORK_DIRECTORY / "drawn"))
        peer_command = build_peer_command("video", peer, source)
        rows[f"{title}, drawn and encoded"] = measure_seconds(draw), run_json_command(peer_command)
    return rows


def compare_prediction(model: Path, peer: Path, directory: Path, clip: Path) -> None:
    """Print the minimum of REPEAT_COUNT results of `measure_prediction` with these arguments."""
    repeats = [measure_prediction(model, peer, directory, clip) for _ in range(REPEAT_COUNT)]
    for title in repeats[0]:
        seconds, peer_seconds = np.min([rows[title] for rows in repeats], axis=0)
        ratio = seconds / peer_seconds
        print(f"against {peer.suffix}, {title}: {seconds:.4f} s to {peer_seconds:.4f} s, ratio {ratio:.2f}", flush=True)


def main(run: Path, name: str) -> None:
    detector, samples = toyssd.load(run), toyssd.load_dataset(get_dataset_path(name)).val
    exports = [detector.export(WORK_DIRECTORY / "float.onnx"), detector.export(WORK_DIRECTORY / "int8.onnx", int8=True)]
    shutil.rmtree(directory := WORK_DIRECTORY / "images", ignore_errors=True)
    directory.mkdir()
    for index, sample in zip(range(IMAGE_COUNT), cycle(samples)):
        shutil.copyfile(sample.source, directory / f"{index}.jpg")
    print(detector)
    compare_latencies(exports, samples[0], len(detector.classes))
    for model in (run, *exports):
        print("{}: {:.2f} / {:.2f}".format(model.name, *score_model(model, name)))
    peer, clip = (
        Path(run_json_command(build_peer_command("export", "yolo11n", len(detector.classes), PEER_SIZE))),
        write_clip(samples),
    )
    compare_prediction(run, peer.with_suffix(".pt"), directory, clip)
    compare_prediction(exports[0], peer, directory, clip)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a `fast` run")
    parser.add_argument("dataset", help="the name of its dataset")
    args = parser.parse_args()
    logging.getLogger("toyssd").setLevel(logging.WARNING)
    main(args.run.absolute(), args.dataset)

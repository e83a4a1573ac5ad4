"""Memory over 1,000 predictions from new threads, and the static export's detections in other runtimes."""

import argparse
import logging
import subprocess
import threading
from pathlib import Path

import numpy as np
import psutil
from common import WORK_DIRECTORY, require_env_path

import toyssd
from toyssd._runtime import cv2
from toyssd.backends.onnx.engine import OnnxEngine, run_session
from toyssd.inference.options import resolve_options
from toyssd.inference.predictor import prepare_input
from toyssd.modeling.postprocess import select_detections

THREAD_COUNT = 1000
WARM_UP_COUNT = 10  # the first predictions compile the network and allocate its buffers


def measure_memory(model_path: Path, sample: toyssd.Sample) -> None:
    """Print the growth of resident memory while each prediction on `sample` comes from a new thread."""
    detector, megabytes = toyssd.load(model_path), []
    for _ in range(WARM_UP_COUNT + THREAD_COUNT):
        thread = threading.Thread(target=detector.predict, args=[sample.source])
        thread.start()
        thread.join()
        megabytes.append(psutil.Process().memory_info().rss / 2**20)
    growth = max(megabytes[WARM_UP_COUNT:]) - megabytes[WARM_UP_COUNT - 1]
    print(f"{model_path.name}: memory grows by {growth:.1f} MB over {THREAD_COUNT:,} threads", flush=True)


def compare_runtimes(path: Path, samples: list[toyssd.Sample]) -> None:
    """Print how far each runtime's detections on `samples` are from onnxruntime's, for the static export at `path`."""
    engine, python = OnnxEngine(path), require_env_path("TOYSSD_RUNTIMES", "a Python with openvino, ncnn and pnnx")
    images = [prepare_input(sample.read(), engine.info)[0] for sample in samples]
    np.save(WORK_DIRECTORY / "inputs.npy", blobs := cv2.dnn.blobFromImages(images, 1 / 255))
    net, opencv_outputs = cv2.dnn.readNetFromONNX(str(path)), []
    for blob in blobs:
        net.setInput(blob[None])
        opencv_outputs.append([output[0].copy() for output in net.forward(["boxes", "scores"])])
    outputs = {"cv2.dnn": list(zip(*opencv_outputs))}
    for runtime in ("openvino", "ncnn"):
        script, output_path = Path(__file__).with_name("runtimes.py"), WORK_DIRECTORY / f"{runtime}.npz"
        subprocess.run([python, script, runtime, path, WORK_DIRECTORY / "inputs.npy", output_path], check=True)
        outputs[runtime] = [np.load(output_path)[name] for name in ("boxes", "scores")]

    def to_rows(all_boxes: np.ndarray, all_scores: np.ndarray) -> np.ndarray:
        options = resolve_options(engine.info)
        return np.vstack([np.column_stack(select_detections(s, b, options)) for b, s in zip(all_boxes, all_scores)])

    expected = to_rows(*run_session(engine.session, np.stack(images)))
    for runtime, arrays in outputs.items():
        actual = to_rows(*arrays)
        errors = np.array([np.abs(actual - row).max(axis=1).min() for row in expected])
        print(f"{runtime}: {len(actual)} detections for {len(expected)}; largest difference {errors.max():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run directory")
    parser.add_argument("data", type=Path, help="its dataset")
    args = parser.parse_args()
    logging.getLogger("toyssd").setLevel(logging.WARNING)
    source, validation_samples = toyssd.load(args.run), toyssd.load_dataset(args.data).val[:20]
    compare_runtimes(source.export(WORK_DIRECTORY / "static.onnx", static=True), validation_samples)
    for model in (args.run, source.export(WORK_DIRECTORY / "default.onnx")):
        measure_memory(model, validation_samples[0])

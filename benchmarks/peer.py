"""The Ultralytics side of the benchmarks. It runs in its own environment, offline, and prints JSON."""

import json
import os
import statistics
import sys
import time
from pathlib import Path

config_directory = Path("peer-config").absolute()
(config_directory / "Ultralytics").mkdir(parents=True, exist_ok=True)
(config_directory / "Ultralytics" / "Arial.ttf").touch()  # or it would be downloaded
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(config_directory), YOLO_VERBOSE="0")

import torch  # noqa: E402
import ultralytics.utils.torch_utils  # noqa: E402
from ultralytics import YOLO, settings  # noqa: E402
from ultralytics.nn.tasks import DetectionModel  # noqa: E402

if settings["sync"]:
    settings.update(sync=False)
ultralytics.utils.torch_utils.NUM_THREADS = 2  # it would leave one core idle
torch.set_num_threads(2)


def measure_epochs(descriptor: str, size: str) -> list[float]:
    """Return the seconds of YOLO11n's first three epochs at `size` px."""
    model, timestamps = YOLO("yolo11n.yaml"), []
    for event in ("on_train_epoch_start", "on_train_epoch_end"):
        model.add_callback(event, lambda _: timestamps.append((time.perf_counter(), torch.get_num_threads())))
    model.add_callback("on_train_epoch_end", lambda _: len(timestamps) == 6 and sys.exit())
    try:
        options = {"cache": "ram", "workers": 0, "val": False, "save": False, "amp": False, "plots": False}
        model.train(
            data=descriptor,
            imgsz=int(size),
            epochs=100,
            batch=16,
            nbs=16,
            device="cpu",
            project=str(config_directory),
            **options,
        )
    except SystemExit:
        assert {threads for _, threads in timestamps} == {2}
    return [end - start for (start, _), (end, _) in zip(timestamps[::2], timestamps[1::2])]


def export_model(name: str, classes: str, size: str, nms: str = "") -> str:
    """Write the YOLO `name` with random weights as .pt and .onnx files, and return the path of the latter."""
    model = YOLO(f"{name}.yaml")
    model.model = DetectionModel(f"{name}.yaml", nc=int(classes), verbose=False)
    model.model.args, model.model.task = {"task": "detect"}, "detect"
    model.save(file := "-".join(filter(None, [name, classes, size, nms])) + ".pt")
    return str(Path(YOLO(file).export(format="onnx", imgsz=int(size), device="cpu", nms=bool(nms))).absolute())


def measure_video(file: str, clip: str) -> float:
    """Return the seconds that the model `file` takes to predict, draw and encode the video `clip`."""
    model = YOLO(file, task="detect")
    model.predict(torch.zeros(1, 3, 640, 640), device="cpu", verbose=False)
    start_time = time.perf_counter()
    for _ in model.predict(
        clip, imgsz=640, device="cpu", verbose=False, stream=True, save=True, project=str(config_directory)
    ):
        pass
    return time.perf_counter() - start_time


def measure_prediction(file: str, image: str, directory: str = "") -> list[float]:
    """Return the seconds for `image` and for `directory`; without a directory, those of the first result."""
    model = YOLO(file, task="detect")

    def measure_source(source: str) -> float:
        start_time = time.perf_counter()
        for _ in model.predict(source, imgsz=640, device="cpu", verbose=False, stream=True):
            pass
        return time.perf_counter() - start_time

    first = measure_source(image)
    return (
        [statistics.median(measure_source(image) for _ in range(60)), measure_source(directory)]
        if directory
        else [first]
    )


if __name__ == "__main__":
    tasks = {"epochs": measure_epochs, "export": export_model, "video": measure_video, "predict": measure_prediction}
    print("\n" + json.dumps(tasks[sys.argv[1]](*sys.argv[2:])))

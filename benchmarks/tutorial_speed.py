"""Training throughput of the `tutorial` config and of the tutorial's imperative loop, including data loading."""

import csv
import json
import os
import sys
import tempfile
import time

from common import TWO_THREADS, measure_seconds, run_json_command

BATCH_SIZE, STEP_COUNT = 32, 4
GFLOP_PER_IMAGE = 3 * 1.95  # the backward pass costs twice the forward pass


def measure_imperative(directory: str) -> float:
    """Return images/s of the imperative loop, with MXNet's default threads and ImageDetIter over `directory`."""
    import toyssd

    del os.environ["OMP_NUM_THREADS"]  # set by that import
    import mxnet as mx

    toyssd.save_dataset(toyssd.generate(BATCH_SIZE * (STEP_COUNT + 1), classes=1, objects=1), directory, "recordio")
    options = {"shuffle": True, "mean": True, "rand_crop": 1, "min_object_covered": 0.95, "max_attempts": 200}
    batches = mx.image.ImageDetIter(
        BATCH_SIZE, (3, 256, 256), f"{directory}/train.rec", path_imgidx=f"{directory}/train.idx", **options
    )
    net, focal, smooth_l1 = toyssd.ToySSD(1), toyssd.FocalLoss(), toyssd.SmoothL1Loss()
    net.initialize(mx.init.Xavier(magnitude=2))
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "wd": 5e-4})

    def run_step() -> None:
        batch = batches.next()
        with mx.autograd.record():
            anchors, cls_preds, box_preds = net(batch.data[0])
            box_target, box_mask, cls_target = toyssd.training_targets(anchors, cls_preds, batch.label[0])
            loss = focal(cls_preds, cls_target) + smooth_l1(box_preds, box_target, box_mask)
        loss.backward()
        trainer.step(BATCH_SIZE)
        mx.nd.waitall()

    run_step()
    return BATCH_SIZE * STEP_COUNT / sum(measure_seconds(run_step) for _ in range(STEP_COUNT))


def measure_toyssd(directory: str) -> float:
    """Return images/s of a run in `directory`, from the epoch times in metrics.csv, excluding the first epoch."""
    import toyssd

    toyssd.fit("tutorial", toyssd.generate(BATCH_SIZE * STEP_COUNT, classes=1, objects=1), output=directory, epochs=4)
    with open(f"{directory}/metrics.csv") as metrics_file:
        seconds = [float(row["seconds"]) for row in csv.DictReader(metrics_file)]
    return 3 * BATCH_SIZE * STEP_COUNT / (seconds[-1] - seconds[0])


def measure_matmul(directory: str) -> float:
    """Return GFLOP/s of a large float32 matrix multiplication, the compute bound. `directory` is unused."""
    import numpy

    matrix = numpy.ones((2048, 2048), numpy.float32)
    time.sleep(0.5)
    return 2 * 2048**3 / 1e9 / min(measure_seconds(lambda: matrix @ matrix) for _ in range(10))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with tempfile.TemporaryDirectory() as directory:
            print(json.dumps(globals()[sys.argv[1]](directory)))
    else:
        default_environment = {key: value for key, value in os.environ.items() if not key.endswith("_NUM_THREADS")}
        script = [sys.executable, os.path.abspath(__file__)]
        baseline, throughput = (
            run_json_command([*script, name], default_environment) for name in ("measure_imperative", "measure_toyssd")
        )
        limit = (
            run_json_command([*script, "measure_matmul"], TWO_THREADS | {"OPENBLAS_NUM_THREADS": "2"}) / GFLOP_PER_IMAGE
        )
        print(f"imperative: {baseline:.1f} images/s; toyssd: {throughput:.1f} images/s ({throughput / baseline:.2f}x)")
        print(f"compute bound: {limit:.1f} images/s; toyssd reaches {throughput / limit:.0%} of it")

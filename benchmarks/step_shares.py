"""Where a training step's time goes. Each part is waited for, so nothing overlaps as it does in training."""

import time

import numpy as np
from common import get_dataset_path

import toyssd
from toyssd._runtime import mx, nd
from toyssd.training.learner import Learner
from toyssd.training.trainer import build_loader, prepare_network

PARTS = ("loading", "network", "targets and loss", "network", "optimizer")


def print_time_fractions(name: str, data: str) -> None:
    dataset = toyssd.load_dataset(get_dataset_path(data))
    config, network = prepare_network(toyssd.load_config(name, time_limit=180), dataset)
    learner, loader = Learner(config, network, [mx.cpu()]), build_loader(config, dataset)
    (replica,) = learner.replicas
    list(map(loader.cache.get_image, dataset.train))
    timestamps = []

    def record_time() -> None:
        nd.waitall()
        timestamps.append(time.perf_counter())

    for step in range(25):
        record_time()
        images, labels = loader.load_batch(step, step / 25, range(config.batch_size))
        record_time()
        outputs = replica.forward(images)
        record_time()
        detached = [output.detach() for output in outputs]
        for output in detached:
            output.attach_grad()
        replica.compute_loss(detached, labels)[0].backward()
        record_time()
        mx.autograd.backward(outputs, [output.grad for output in detached])
        record_time()
        learner.apply_gradient(replica.gradient, 1e-3, 1000 + step)
        record_time()
    seconds = np.diff(np.reshape(timestamps, (25, -1)))[5:].mean(axis=0)
    parts = {part: seconds[np.equal(PARTS, part)].sum() / seconds.sum() for part in PARTS}
    print(
        f"{name} on {data}, {1000 * seconds.sum():.0f} ms a step:", ", ".join(f"{k} {v:.0%}" for k, v in parts.items())
    )


if __name__ == "__main__":
    for config_name in ("fast", "scratch"):
        for dataset_name in ("pcb", "asl", "aquarium"):
            print_time_fractions(config_name, dataset_name)

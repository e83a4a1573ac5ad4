"""Compare `SSD300` with torchvision's `ssd300_vgg16` on equal random weights: outputs, priors and losses."""

import os
import subprocess
import sys

import numpy as np

CLASS_COUNT = 3
LABELS = [[[0, 0.1, 0.2, 0.5, 0.7], [2, 0.55, 0.5, 0.95, 0.9]], [[1, 0.3, 0.3, 0.42, 0.45], [1, 0.02, 0.05, 0.9, 0.6]]]


def run_torchvision(path: str) -> None:
    """Run in the peer's environment: read toyssd's priors from `path`, and write torchvision's results to it."""
    import torch
    from torchvision.models.detection import ssd300_vgg16
    from torchvision.models.detection.image_list import ImageList
    from torchvision.ops import box_iou

    torch.manual_seed(0)
    model = ssd300_vgg16(weights=None, weights_backbone=None, num_classes=CLASS_COUNT + 1).requires_grad_(False)
    convolutions = [layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d)]
    for layer in convolutions:
        layer.bias.normal_(0, 0.01)
    images, priors = torch.randn(2, 3, 300, 300), 300 * torch.from_numpy(np.load(path)["priors"])
    features = list(model.backbone(images).values())
    outputs = model.head(features)
    targets = [{"boxes": 300 * rows[:, 1:], "labels": rows[:, 0].long() + 1} for rows in torch.tensor(LABELS)]
    matches = [model.proposal_matcher(box_iou(target["boxes"], priors)) for target in targets]
    losses = model.compute_loss(targets, outputs, [priors] * 2, matches)
    np.savez(
        path,
        *[values for layer in convolutions for values in (layer.weight, layer.bias)],
        images=images,
        logits=outputs["cls_logits"],
        offsets=outputs["bbox_regression"],
        priors=model.anchor_generator(ImageList(images, [(300, 300)] * 2), features)[0] / 300,
        positives=torch.stack(matches) >= 0,
        losses=[losses["classification"], losses["bbox_regression"]],
    )


def main() -> None:
    from common import WORK_DIRECTORY, build_peer_command

    import toyssd
    from toyssd._runtime import nd, nn

    net, convolutions = toyssd.SSD300(CLASS_COUNT), []
    net.initialize()
    priors = net(nd.zeros((1, 3, 300, 300)))[0].asnumpy()[0]
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    np.savez(path := WORK_DIRECTORY / "ssd300.npz", priors=priors)
    subprocess.run([build_peer_command()[0], os.path.abspath(__file__), path], check=True)
    reference = np.load(path)
    net.apply(lambda block: isinstance(block, nn.Conv2D) and convolutions.append(block))
    for index, parameter in enumerate(values for layer in convolutions for values in (layer.weight, layer.bias)):
        parameter.set_data(nd.array(reference[f"arr_{index}"]))

    anchors, logits, offsets = outputs = net(nd.array(reference["images"]))
    for name, actual in (("logits", logits), ("offsets", offsets)):
        max_error = np.abs(actual.asnumpy().reshape(reference[name].shape) - reference[name]).max()
        print(f"The {name}, of up to {np.abs(reference[name]).max():.1f}, differ by at most {max_error:.1e}")
    max_errors = np.abs(toyssd.corners_to_centers(priors) - toyssd.corners_to_centers(reference["priors"])).max(axis=0)
    print(
        f"Max error of {len(priors)} priors: {max_errors[:2].max():.1e} in center, {max_errors[2:].max():.2f} in size"
    )
    positives = toyssd.training_targets(anchors, logits, nd.array(LABELS))[2].asnumpy() > 0
    print(f"Of {positives.sum()} positives, {(positives != reference['positives']).sum()} differ")
    for name, actual, expected in zip(
        ("class", "box"), toyssd.MultiBoxLoss()(*outputs, nd.array(LABELS)), reference["losses"]
    ):
        print(f"The {name} loss is {actual.mean().asscalar():.5f} against {expected:.5f}")


if __name__ == "__main__":
    run_torchvision(sys.argv[1]) if sys.argv[1:] else main()

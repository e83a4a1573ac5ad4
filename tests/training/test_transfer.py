from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import toyssd
from toyssd._runtime import mx, nd
from toyssd.backends.mxnet.graph import compile_for_inference
from toyssd.config.coco import COCO_NECK
from toyssd.storage.model import Model
from toyssd.training.trainer import prepare_network
from toyssd.training.transfer import inherit_config


def test_fine_tuning_copies_class_heads_by_name(run, shapes):
    settings = {"data.classes": ["triangle", "new", "star"], "data.drop": ["square"]}
    tuned = toyssd.fit(data=shapes, finetune=run, epochs=1, lr=1e-9, **settings)
    assert tuned.classes == ["triangle", "new", "star"]
    parent = toyssd.load(run).model
    head, parent_head = (model.weights["cls_predictors.0.weight"] for model in (tuned.model, parent))
    np.testing.assert_allclose(head[[0, 1, 3]], parent_head[[0, 3, 1]], atol=1e-5)  # background, triangle and star
    assert (tuned.model.anchors == parent.anchors).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "mining"}, "loss is aligned there, and mining here"),
        ({"backbone": "mobilenetv4_short"}, "backbone is plain there"),
        ({"data": toyssd.generate(4), "data.drop": ["star"]}, "data.drop has no effect"),
        ({"layers": ["relu"]}, "layers is for"),
    ],
)
def test_setting_without_effect_is_rejected(run, shapes, settings, message):
    with pytest.raises(toyssd.InputError, match=message):
        toyssd.fit(**{"data": shapes, "finetune": run} | settings)


def compute_logits(symbol, weights, class_ids):
    """The background logit and those of `class_ids`, for a fixed image."""
    image = nd.array(np.random.default_rng(0).normal(size=(1, 3, 96, 96)))
    return compile_for_inference(symbol, weights, mx.cpu())(data=image)[0].asnumpy()[0][:, [0, *np.add(class_ids, 1)]]


def test_coco_start_keeps_the_outputs_of_shared_classes_and_gives_new_classes_the_prior(caplog):
    dataset = replace(toyssd.generate(8, size=96), classes=["Dog", "widget", "cell_phone"])
    _, network = prepare_network(toyssd.load_config(size=96, frozen=0), dataset)
    coco = Model.load("coco")
    coco_ids = [coco.info.classes.index(name) for name in ("dog", "cell phone")]
    actual = compute_logits(network.symbol, network.weights, [0, 2])
    expected = compute_logits(mx.sym.load_json(coco.graph), coco.weights, coco_ids)
    np.testing.assert_allclose(actual, expected, atol=0.02)
    bias, kernel = (network.weights[f"cls_predictors.0.{name}"] for name in ("bias", "weight"))
    assert bias[2] - bias[0] == pytest.approx(np.log(0.002)) and np.abs(kernel[2] - kernel[0]).max() < 0.17  # Xavier
    assert "kept in fine-tuning: Dog, cell_phone" in caplog.text and "added in fine-tuning: widget" in caplog.text
    assert "dropped in fine-tuning: person, bicycle" in caplog.text


def test_trainable_kernels_shrink_to_their_initial_norm(run):
    parent, name = Model.load(run), "neck.mix.0.conv.weight"
    parent.weights[name] = 10 * parent.weights[name]
    config = inherit_config(toyssd.load_config(), parent.network)
    _, network = prepare_network(config, toyssd.generate(4), parent=parent)
    xavier_rms = (2 / (24 * 9) / 3) ** 0.5  # uniform in ±sqrt(magnitude / fan)
    assert np.sqrt(np.mean(network.weights[name] ** 2)) == pytest.approx(xavier_rms, rel=0.05)


@pytest.mark.parametrize(("size", "expected"), [(128, [32, 64]), (256, [32, 64, 128])])
def test_anchors_keep_their_size_in_pixels(size, expected):
    _, network = prepare_network(toyssd.load_config(scale=512, size=size), toyssd.generate(4))
    assert np.unique(((network.anchors[:, 2] - network.anchors[:, 0]) * size).round()).tolist() == expected


@pytest.mark.parametrize(("settings", "expected"), [({}, (288, 224)), ({"scale": "auto"}, (224, 128))])
def test_fine_tuning_keeps_the_scale_unless_it_is_set_to_auto(settings, expected):
    parent = Model.load("coco")
    config = toyssd.load_config(finetune="coco", **settings)
    config = inherit_config(config, parent.network | {"scale": 288, "size": 224})
    resolved, _ = prepare_network(config, toyssd.generate(8, size=96), parent=parent)
    assert (resolved.scale, resolved.size) == expected


def test_finetune_coco_means_the_bundled_detector_and_a_path_means_a_directory():
    assert toyssd.load_config(finetune="coco").finetune == "coco"
    assert toyssd.load_config(finetune="./coco").finetune == Path("coco").absolute()
    assert toyssd.fit(data=toyssd.generate(4), finetune="coco", epochs=1, size=64).model.network["neck"] == COCO_NECK

import numpy as np
import pytest
from helpers import SMALL_SETTINGS, build_tiny_backbone
from skimage import data

import toyssd
from toyssd._runtime import mx, nd


def assert_equal_detections(actual_detector, expected_detector, image):
    actual, expected = (d.predict(image, 0.02, bgr=False)[:5] for d in (actual_detector, expected_detector))
    assert len(expected) and actual.labels == expected.labels
    np.testing.assert_allclose(actual.boxes, expected.boxes, atol=0.05)
    np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-4)


def test_round_trip_of_the_coco_detector_gives_the_same_detections():
    detector = toyssd.load("coco")
    (net := detector.to_gluon()).hybridize()
    assert len(net.backbone.stages) == 4
    assert_equal_detections(toyssd.Detector.from_gluon(net), detector, data.astronaut()[:400])


@pytest.mark.parametrize(
    "settings",
    [
        {"backbone": "toy", "neck": 0, "loss": "tutorial"},
        {"backbone": build_tiny_backbone(), "layers": ["conv2_relu_fwd", "conv3_relu_fwd"], "loss": "tutorial"},
    ],
)
def test_round_trip_of_other_networks_gives_the_same_detections(settings):
    dataset = toyssd.generate(8, size=64)
    detector = toyssd.fit("scratch", dataset, epochs=1, **SMALL_SETTINGS | settings)
    assert_equal_detections(toyssd.Detector.from_gluon(detector.to_gluon()), detector, dataset.train[0].read())


def test_anchors_keep_their_pixel_size_for_any_input_and_no_constant_is_trainable():
    (net := toyssd.get_model("coco", pretrained=False)).hybridize()
    pyramid = toyssd.load("coco").info.pyramid
    for width, height in ((96, 64), (128, 160)):
        anchors = net(nd.zeros((1, 3, height, width)))[0].asnumpy()[0] * (width, height, width, height)
        np.testing.assert_allclose(anchors, pyramid.generate_anchors(width, height), atol=1e-3)
    assert all(name.endswith(("weight", "bias", "gamma", "beta", "_mean", "_var")) for name in net.collect_params())


def test_reset_class_keeps_the_logits_of_shared_classes():
    (net := toyssd.get_model("coco")).hybridize()
    images = nd.array(np.random.default_rng(0).normal(size=(1, 3, 64, 64)))
    before = net(images)[1].asnumpy()
    net.reset_class(["helmet", "car"])
    np.testing.assert_allclose(net(images)[1].asnumpy()[..., [0, 2]], before[..., [0, 3]], atol=1e-3)
    assert toyssd.Detector.from_gluon(net).classes == ["helmet", "car"]


@pytest.mark.slow
def test_block_trained_with_a_gluon_trainer_scores_the_same_from_onnx():
    mx.random.seed(0)
    dataset = toyssd.generate(10, size=64)
    net, loss = toyssd.get_model("coco", classes=dataset.classes), toyssd.AlignedLoss([8, 4, 2])
    net.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 2e-3})
    images = nd.array([sample.read().transpose(2, 0, 1) / 64 - 2 for sample in dataset.train])
    labels = nd.array(toyssd.pad_labels([sample.labels for sample in dataset.train]))
    for _ in range(50):
        with mx.autograd.record():
            objective = nd.add_n(*loss(*net(images), labels))
        objective.backward()
        trainer.step(len(images))
    detector = toyssd.Detector.from_gluon(net, size=64, mean=(128,) * 3, std=(64,) * 3)
    score = detector.evaluate(dataset, "train").map50
    assert score > 0.8
    assert toyssd.load(detector.export("a.onnx")).evaluate(dataset, "train").map50 == pytest.approx(score, abs=0.01)


def test_from_gluon_names_a_missing_argument_and_a_wrong_class_count():
    (net := toyssd.ToySSD(2)).initialize()
    settings = {"size": 64, "mean": (0, 0, 0), "std": (1, 1, 1)}
    assert toyssd.Detector.from_gluon(net, ["a", "b"], **settings).classes == ["a", "b"]
    with pytest.raises(toyssd.InputError, match="mean"):
        toyssd.Detector.from_gluon(net, ["a", "b"], 64)
    with pytest.raises(toyssd.InputError, match="For 1 classes"):
        toyssd.Detector.from_gluon(net, ["a"], **settings)


def test_mxnet_export_loads_with_the_same_detections(detector, shapes):
    loaded = toyssd.load(path := detector.export("files", "mxnet"))
    image = toyssd.load_dataset(shapes).val[0].read()
    assert_equal_detections(loaded, detector, image)
    assert_equal_detections(toyssd.Detector.from_gluon(loaded.to_gluon()), detector, image)
    path.write_text(path.read_text().replace('"BatchNorm"', '"Custom"'))
    with pytest.raises(toyssd.InputError, match="could run code"):
        toyssd.load(path)

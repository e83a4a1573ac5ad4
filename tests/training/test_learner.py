import numpy as np
import pytest
import timm_reference
from helpers import SMALL_SETTINGS, build_tiny_backbone

import toyssd
from toyssd._runtime import mx
from toyssd.storage.checkpoint import Checkpoint
from toyssd.training.learner import Learner
from toyssd.training.trainer import prepare_network

needs_gpu = pytest.mark.skipif(
    not mx.runtime.Features().is_enabled("CUDA") or not mx.context.num_gpus(), reason="no GPU"
)


@pytest.mark.parametrize(
    ("name", "loss"), [("quickstart", "mining"), ("tutorial", "tutorial"), ("scratch", "focal"), ("scratch", "aligned")]
)
def test_class_loss_and_box_loss_both_decrease(name, loss):
    """On one batch, shown again and again. The aligned box loss is weighted by the IoU, so it may rise at first."""
    dataset = toyssd.generate(4, size=64)
    config, network = prepare_network(toyssd.load_config(name, loss=loss, batch_size=4, size=64), dataset)
    learner, history = Learner(config, network, [mx.cpu()]), []
    images = np.float32([sample.read().transpose(2, 0, 1) / 64 - 2 for sample in dataset.train])
    for count in range(1, 61):
        gradient, losses = learner.compute_gradient(images.copy(), [sample.labels for sample in dataset.train])
        history.append(losses.asnumpy()[:2])
        learner.apply_gradient(gradient, config.lr * min(count / 5, 1), count)
    assert (np.mean(history[-5:], axis=0) < 0.5 * np.mean(history[:5], axis=0)).all()


# Every fourth step, it moves by 4 steps over its span: a twentieth of the count, or half of it.
@pytest.mark.parametrize(("average", "expected"), [(True, [1, 2, 2, 3]), ("long", [1, 1.1, 1.1, 1.209])])
def test_ema_window_grows_with_the_step_number(average, expected):
    config, network = prepare_network(
        toyssd.load_config("scratch", average=average, **SMALL_SETTINGS), toyssd.generate(4)
    )
    learner, name = Learner(config, network, [mx.cpu()]), "cls_predictors.0.weight"
    averages = []
    for count, value in ((3, 1), (400, 6), (401, 100), (800, 12)):
        learner.parameters[:] = value
        learner.apply_gradient(learner.replicas[0].gradient, 0, count)
        averages.append(learner.get_inference_weights()[name].mean())
    assert averages == pytest.approx(expected, 1e-5)


def test_frozen_stages_stay_fixed_and_later_stages_train(shapes, mock_weights_file):
    timm = timm_reference.generate_weights("mobilenetv4")
    weights = toyssd.fit("fast", shapes, epochs=1, frozen=2, weights=mock_weights_file, **SMALL_SETTINGS).model.weights
    assert (weights["backbone.stages.1.1.bn.running_mean"] == timm["blocks.1.1.bn1.running_mean"]).all()
    assert 0 < np.abs(weights["backbone.stages.2.0.1.conv.weight"] - timm["blocks.2.0.pw_exp.conv.weight"]).max() < 0.1


def test_training_keeps_the_variance_of_an_inactive_depthwise_channel():
    """A variance that decayed to 0 would amplify the channel on new inputs, and cause confident false positives."""
    dataset = toyssd.generate(4, size=64)
    config, network = prepare_network(toyssd.load_config(batch_size=4, size=64, frozen=2), dataset)
    network.weights["backbone.stages.2.0.1.bn.beta"][0] = -100  # the ReLU ahead of the depthwise convolution returns 0
    learner = Learner(config, network, [mx.cpu()])
    images = np.float32([sample.read().transpose(2, 0, 1) / 64 - 2 for sample in dataset.train])
    gradient, _ = learner.compute_gradient(images, [sample.labels for sample in dataset.train])
    learner.apply_gradient(gradient, config.lr, 1)
    weights = learner.get_inference_weights()
    pointwise, depthwise = (f"backbone.stages.2.0.{index}.bn.running_var" for index in (1, 2))
    assert weights[depthwise][0] == network.weights[depthwise][0]
    assert weights[pointwise][0] != network.weights[pointwise][0]


@pytest.mark.parametrize("second", [mx.cpu(1), pytest.param(mx.gpu(0), marks=needs_gpu)])
def test_two_devices_with_uneven_shards_match_the_full_batch_gradient(second):
    """Without BatchNorm, and with a loss that is a plain mean: both would see only a device's own images."""
    dataset, layers = toyssd.generate(5), ["conv2_relu_fwd", "conv3_relu_fwd"]
    settings = {"backbone": "custom", "layers": layers, "neck": 0, "loss": "tutorial", "batch_size": 5, "size": 64}
    config, network = prepare_network(toyssd.load_config("scratch", **settings), dataset, build_tiny_backbone())
    images = np.random.default_rng(0).normal(size=(5, 3, 64, 64)).astype(np.float32)
    labels = [sample.labels for sample in dataset.train]
    expected = Learner(config, network, [mx.cpu()]).compute_gradient(images.copy(), labels)[0].asnumpy()
    both = Learner(config, network, [mx.cpu(0), second])
    gradient, _ = both.compute_gradient(images, labels)
    np.testing.assert_allclose(gradient.asnumpy(), expected, atol=1e-4 * np.abs(expected).max())
    both.apply_gradient(gradient, 0.01, 1)
    assert np.array_equal(*(replica.parameters.asnumpy() for replica in both.replicas))


@pytest.mark.parametrize("device", [["cpu:0", "cpu:1"], pytest.param([0], marks=needs_gpu)])
def test_run_on_other_devices_handles_an_uneven_last_batch(device):
    run = toyssd.fit("scratch", toyssd.generate(11, size=64), device=device, batch_size=5, epochs=2, size=64).run
    assert Checkpoint.load_if_exists(run).training_state.step == 6

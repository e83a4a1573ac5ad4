import json
import re

import numpy as np
import pytest
from helpers import ROOT, SMALL_SETTINGS, build_named_backbone, build_tiny_backbone

import toyssd
from toyssd._runtime import mx, nd
from toyssd.backends.mxnet.engine import build_scoring_symbol
from toyssd.config.backbones import BACKBONES
from toyssd.training.learner import Learner
from toyssd.training.trainer import prepare_network

CONFIGS = sorted(path.stem for path in (ROOT / "configs").glob("*.yaml"))


CUDA_OPERATORS = set(
    re.findall(r"(?<= )\w+", (ROOT / "tests/fixtures/references/cuda_operators.txt").read_text().split("\n\n")[1])
)


@pytest.mark.parametrize("name", [name for name, spec in BACKBONES.items() if name != "auto" and not spec.uses_layers])
def test_backbone_spec_counts_the_stages(name):
    backbone = build_named_backbone(name)
    assert len(backbone.stages if backbone is not None else []) == BACKBONES[name].stage_count


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGS)
def test_each_config_builds_exports_and_uses_only_cuda_operators(name, tmp_path):
    from toyssd.modeling.model_info import ModelInfo
    from toyssd.storage.model import Model

    config = toyssd.load_config(
        name, weights="random", frozen=0, scale=None, **({} if name == "ssd300" else {"size": 64})
    )
    config, network = prepare_network(config, toyssd.generate(8))
    learner = Learner(config, network, [mx.cpu()])
    info = ModelInfo(
        classes=["a", "b", "c"], max_detections=50, **config.model_dump(include=set(ModelInfo.model_fields))
    )
    model = Model(info, network.symbol.tojson(), network.weights, network.anchors, {})
    loss = mx.sym.Group(list(learner.replicas[0].loss(*map(mx.sym.var, "abcd"))))
    symbols = [
        learner.trainable_graph,
        loss,
        build_scoring_symbol(model),
        *(group.muon.symbol for group in learner.optimizer.groups if group.muon),
    ]
    assert {node["op"] for symbol in symbols for node in json.loads(symbol.tojson())["nodes"]} - CUDA_OPERATORS == {
        "null"
    }

    model.save(tmp_path / "model.safetensors")
    assert toyssd.load(toyssd.load(tmp_path).export(tmp_path / "a.onnx")).classes == ["a", "b", "c"]


def test_gluon_network_works_as_a_backbone(shapes):
    net = build_tiny_backbone()
    detector = toyssd.fit(
        "scratch", shapes, backbone=net, layers=["conv2_relu_fwd", "conv3_relu_fwd"], epochs=1, **SMALL_SETTINGS
    )
    assert len(detector.model.anchors) == 8 * 8 + 4 * 4
    with pytest.raises(toyssd.InputError, match="conv1_relu_fwd"):
        toyssd.fit("scratch", shapes, backbone=net, layers=["nothing"])


@pytest.mark.slow
def test_gluoncv_backbone_keeps_its_frozen_weights(shapes, tmp_path):
    from toyssd._runtime import gluoncv

    (net := gluoncv.model_zoo.get_model("mobilenet0.25")).initialize()
    net(nd.zeros((1, 3, 64, 64)))
    net.save_parameters(str(file := tmp_path / "net.params"))
    layers = ["relu10_fwd", "relu22_fwd", "relu26_fwd"]
    detector = toyssd.fit(
        "fast", shapes, backbone="gluoncv:mobilenet0.25", weights=file, layers=layers, epochs=1, **SMALL_SETTINGS
    )
    first = net.features[0].weight.data().asnumpy()
    assert any(np.array_equal(values, first) for values in detector.model.weights.values())
    assert toyssd.load(detector.export(tmp_path / "a.onnx")).info.size == 64

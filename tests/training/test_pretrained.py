import http.server
import os
import threading

import numpy as np
import pytest
import timm_reference
from helpers import build_named_backbone, run_cli
from safetensors.numpy import save_file

from toyssd._runtime import nd
from toyssd.training.pretrained import load_timm_weights


def load_backbone(name, weights, directory):
    save_file(weights, directory / "model.safetensors")
    (backbone := build_named_backbone(name)).initialize()
    backbone(nd.zeros((1, 3, 300, 300) if name == "vgg16" else (1, 3, 64, 64)))
    load_timm_weights(backbone, directory / "model.safetensors")
    return backbone


@pytest.mark.parametrize("name", ["mobilenetv4", "resnet18", "resnet50"])
def test_activations_match_timm(name, tmp_path):
    maps = load_backbone(name, timm_reference.generate_weights(name), tmp_path)(nd.array(timm_reference.IMAGE))
    for actual, expected in zip(maps, timm_reference.load_reference(name)["maps"], strict=True):
        np.testing.assert_allclose(
            timm_reference.subsample_feature(actual.asnumpy()), expected, atol=1e-3 * np.ptp(expected)
        )


@pytest.mark.slow
def test_vgg_matches_timm_and_subsamples_its_dense_layers(tmp_path):
    weights = timm_reference.generate_weights("vgg16")
    stages = load_backbone("vgg16", weights, tmp_path).stages
    conv4_3 = stages[1](stages[0](nd.array(timm_reference.IMAGE))).asnumpy()
    (expected,) = timm_reference.load_reference("vgg16")["maps"]
    np.testing.assert_allclose(timm_reference.subsample_feature(conv4_3), expected, atol=1e-3 * np.ptp(expected))
    fc6, fc7 = stages[2][5], stages[2][6]
    assert fc6.weight.data()[5, 7, 1, 2].asscalar() == weights["pre_logits.fc1.weight"][20, 7, 3, 6]
    assert fc7.weight.data()[5, 7, 0, 0].asscalar() == weights["pre_logits.fc2.weight"][20, 28, 0, 0]
    assert fc7.bias.data()[5].asscalar() == weights["pre_logits.fc2.bias"][20]


@pytest.mark.slow
def test_offline_imagenet_run_needs_a_local_weights_file(shapes, tmp_path, mock_weights_file):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    assert (
        "need no download"
        in run_cli("train", "--data", shapes, "--set", "weights=imagenet", status=2, env=offline).stderr
    )
    run_cli(
        "train",
        "--data",
        shapes,
        "--epochs",
        1,
        "--set",
        "size=64",
        f"weights={mock_weights_file.parent}",
        env=offline,
    )


def test_download_sends_no_token_and_reports_the_cause(tmp_path):
    headers = []

    class RejectingHandler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            headers.append(self.headers)
            self.send_error(503)

    with http.server.HTTPServer(("127.0.0.1", 0), RejectingHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_TOKEN": "hf_x",
            "HF_HUB_CACHE": str(tmp_path),
        }
        settings = "weights=imagenet", "data.generated={images: 4}"
        result = run_cli("train", "--set", *settings, status=2, env=os.environ | hub | {"no_proxy": "127.0.0.1"})
        server.shutdown()
    assert "503" in result.stderr and len(headers) == 1 and "Authorization" not in headers[0]

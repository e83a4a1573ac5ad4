"""Run an ONNX export in OpenVINO or ncnn. It needs an environment with openvino, ncnn and pnnx, and not toyssd.

Usage: python runtimes.py openvino|ncnn MODEL.onnx INPUTS.npy OUTPUTS.npz
"""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np

Outputs = list[tuple[np.ndarray, np.ndarray]]  # boxes and scores for each input


def run_openvino(path: Path, inputs: np.ndarray) -> Outputs:
    """Run the model at `path` on each of `inputs` in OpenVINO, in float32."""
    import openvino

    model = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return [(outputs["boxes"][0], outputs["scores"][0]) for outputs in map(model, inputs[:, None])]


def run_ncnn(path: Path, inputs: np.ndarray) -> Outputs:
    """Convert the static model at `path` with pnnx, and run it on each of `inputs` in ncnn, in float32."""
    import ncnn

    converter = Path(importlib.util.find_spec("pnnx").origin).with_name("pnnx")  # its Python package needs PyTorch
    subprocess.run([converter, path.name, "fp16=0"], cwd=path.parent, check=True, capture_output=True)
    net, results = ncnn.Net(), []
    net.opt.use_bf16_storage = net.opt.use_fp16_storage = False
    net.load_param(str(path.with_suffix(".ncnn.param")))
    net.load_model(str(path.with_suffix(".ncnn.bin")))
    for planes in np.ascontiguousarray(inputs):
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(planes).clone())
            results.append(tuple(np.array(extractor.extract(name)[1]) for name in ("out0", "out1")))
    return results


if __name__ == "__main__":
    runtime, model_path, input_path, output_path = sys.argv[1:]
    boxes, scores = zip(*{"openvino": run_openvino, "ncnn": run_ncnn}[runtime](Path(model_path), np.load(input_path)))
    np.savez(output_path, boxes=boxes, scores=scores)

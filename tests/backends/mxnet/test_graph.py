from toyssd._runtime import mx, nd
from toyssd.backends.mxnet import graph


def test_operator_fusion_applies_only_on_a_cpu(monkeypatch):
    symbol = mx.sym.Convolution(mx.sym.var("data"), mx.sym.var("w"), kernel=(1, 1), num_filter=8, no_bias=True)
    monkeypatch.setattr(nd, "array", lambda values, device: values)
    cpu, gpu = (
        graph.compile_for_inference(symbol, {"w": None}, device).symbol.tojson() for device in (mx.cpu(), mx.gpu())
    )
    assert "mkldnn" in cpu and "mkldnn" not in gpu

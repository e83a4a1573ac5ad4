import numpy as np

import toyssd
from toyssd._runtime import mx, nd
from toyssd.backends.mxnet import graph, rewrites


def test_rewritten_graphs_match_the_gluon_block():
    mx.random.seed(0)
    (net := toyssd.ToySSD(2)).initialize(mx.init.Xavier())
    expected = net(images := nd.random.normal(shape=(2, 3, 64, 64)))[1:]
    symbol, parameters = graph.trace_network(net)
    weights = {name: p.data().asnumpy() for name, p in parameters.items()}
    heads = {name for name in weights if name.startswith(("model.1.", "model.2."))}
    symbol, weights = rewrites.pad_head_channels(rewrites.move_pooling_before_relu(symbol), weights, heads)
    assert len(weights["model.1.0.weight"]) == 16
    symbol = rewrites.remove_redundant_biases(symbol, weights)
    assert "model.0.0.0.bias" in set(weights) - set(symbol.list_inputs())
    frozen_graph, trainable_graph = rewrites.split_frozen_graph(
        symbol, {name for name in weights if name.startswith("model.0.")}
    )
    (feature,) = graph.compile_for_inference(frozen_graph, weights, mx.cpu())(data=images)
    for actual, expected_output in zip(
        graph.CompiledGraph(trainable_graph, {k: nd.array(v) for k, v in weights.items()})(map0=feature), expected
    ):
        np.testing.assert_allclose(actual.asnumpy(), expected_output.asnumpy(), atol=1e-5)


def test_folded_batch_norm_matches_its_formula():
    rng = np.random.default_rng(0)
    conv = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=4, num_group=4, no_bias=True, name="conv")
    symbol = mx.sym.BatchNorm(conv, eps=0.25, fix_gamma=False, name="bn")
    kernel, gamma, beta, mean, variance = rng.uniform(0.5, 2, (5, 4))
    weights = {"bn_gamma": gamma, "bn_beta": beta, "bn_moving_mean": mean, "bn_moving_var": variance}
    weights["conv_weight"] = kernel.reshape(4, 1, 1, 1)
    assert rewrites.fold_batch_norms(symbol, weights, [])[0].list_inputs() == symbol.list_inputs()
    biased = mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=4, num_group=4, name="conv")
    assert rewrites.fold_batch_norms(mx.sym.BatchNorm(biased, name="bn"), weights, ["conv_weight"])[1] == {}

    folded, constants = rewrites.fold_batch_norms(symbol, weights, ["conv_weight"])
    x = rng.normal(size=(3, 4))
    (actual,) = folded.eval(data=nd.array(x[..., None, None]), **{k: nd.array(v) for k, v in constants.items()})
    expected = gamma * (kernel * x - mean) / np.sqrt(variance + 0.25) + beta
    np.testing.assert_allclose(actual.asnumpy()[..., 0, 0], expected, atol=1e-5)

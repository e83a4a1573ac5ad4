"""A network as a symbol and a dictionary of weights: the form in which it is trained, saved and run."""

import json
from collections.abc import Mapping
from typing import Any

from toyssd._runtime import Tensor, mx, nd, nn


def trace_network(net: nn.HybridBlock) -> tuple[mx.sym.Symbol, dict[str, Any]]:
    """Return the symbol of `net` from `data` to class logits and box offsets, and its Gluon parameters.

    Parameters are named by their attribute path in `net`, such as `neck.mix.0.conv.weight`, so that names are stable.
    """
    _, cls_preds, box_preds = net(mx.sym.var("data"))
    parameters = net._collect_params_with_prefix()
    paths = {parameter.name: path for path, parameter in parameters.items()}
    graph = json.loads(mx.sym.Group([cls_preds, box_preds]).tojson())
    for index, node in enumerate(graph["nodes"]):
        node["name"] = paths.get(node["name"], node["name"]) if node["op"] == "null" else f"{node['op']}_{index}"
    symbol = to_symbol(graph)
    return symbol, {name: parameters[name] for name in symbol.list_inputs() if name != "data"}


def to_symbol(graph: dict[str, Any]) -> mx.sym.Symbol:
    """Return the symbol of `graph`, which is in MXNet's JSON form and whose nodes may have been edited."""
    variables = [index for index, node in enumerate(graph["nodes"]) if node["op"] == "null"]
    content = {"nodes": graph["nodes"], "arg_nodes": variables, "heads": graph["heads"], "attrs": graph["attrs"]}
    return mx.sym.load_json(json.dumps(content))


class CompiledGraph:
    """`symbol` bound to its `weights` as a static graph. Call it with the remaining inputs, by name."""

    def __init__(self, symbol: mx.sym.Symbol, weights: Mapping[str, Tensor]) -> None:
        self.symbol, self.weights, self.input_names = symbol, weights, symbol.list_inputs()
        flags = {
            "static_alloc": True,
            "static_shape": True,
            "data_indices": [index for index, name in enumerate(self.input_names) if name not in weights],
            "param_indices": [index for index, name in enumerate(self.input_names) if name in weights],
        }
        self.operator = nd.CachedOp(symbol, list(flags.items()))

    def __call__(self, **inputs: Tensor) -> list[Tensor]:
        outputs = self.operator(*[inputs[name] if name in inputs else self.weights[name] for name in self.input_names])
        return outputs if isinstance(outputs, list) else [outputs]


def compile_for_inference(symbol: mx.sym.Symbol, weights: Mapping[str, Any], device: mx.Context) -> CompiledGraph:
    """Compile `symbol` with constant `weights` for `device`. On a CPU, oneDNN fuses operators into convolutions."""
    arrays = {name: nd.array(weights[name], device) for name in symbol.list_inputs() if name != "data"}
    if device.device_type == "cpu" and mx.runtime.Features().is_enabled("MKLDNN"):
        symbol = symbol.get_backend_symbol("MKLDNN")
    return CompiledGraph(symbol, arrays)

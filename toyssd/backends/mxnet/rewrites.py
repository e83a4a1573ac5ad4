"""Graph rewrites that make a network faster without changing its outputs.

In MXNet's JSON form a graph is a list of nodes in order. A node's input is [index of its source, output, version].
"""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any

import numpy as np

from toyssd._runtime import mx
from toyssd.backends.mxnet.graph import to_symbol

CHANNEL_BLOCK = 8  # oneDNN's fast convolutions take channels in blocks of this many

Node = dict[str, Any]


def split_frozen_graph(symbol: mx.sym.Symbol, frozen: Collection[str]) -> tuple[mx.sym.Symbol, mx.sym.Symbol]:
    """Split `symbol` into the part that uses only `frozen` weights and the rest, whose inputs are `map0`, `map1`..."""
    graph = json.loads(symbol.tojson())
    nodes = graph["nodes"]
    frozen_nodes: set[int] = set()
    boundary_nodes: set[int] = set()
    for index, node in enumerate(nodes):
        sources = set(_get_sources(node))
        if node["name"] == "data" or node["name"] in frozen or (sources and sources <= frozen_nodes):
            frozen_nodes.add(index)
        else:
            boundary_nodes |= sources & frozen_nodes
    frozen_graph = to_symbol({**graph, "heads": [[index, 0, 0] for index in sorted(boundary_nodes)]})
    for number, index in enumerate(sorted(boundary_nodes)):
        nodes[index] = {"op": "null", "name": f"map{number}", "inputs": []}
    return frozen_graph, to_symbol(graph)


def move_pooling_before_relu(symbol: mx.sym.Symbol) -> mx.sym.Symbol:
    """Swap each ReLU of `symbol` with the max pooling after it, so that ReLU processes a quarter of the values."""
    graph = json.loads(symbol.tojson())
    nodes, consumer_counts = graph["nodes"], _count_consumers(graph)
    for pool in nodes:
        if pool["op"] == "Pooling" and pool["attrs"].get("pool_type") == "max":
            (source,) = _get_sources(pool)
            relu = nodes[source]
            if relu.get("attrs", {}).get("act_type") == "relu" and consumer_counts[source] == 1:
                for key in ("op", "attrs"):
                    pool[key], relu[key] = relu[key], pool[key]
    return to_symbol(graph)


def remove_redundant_biases(symbol: mx.sym.Symbol, weights: Mapping[str, np.ndarray]) -> mx.sym.Symbol:
    """Remove each bias of `symbol` that is zero in `weights` and feeds only a BatchNorm, which cancels its gradient."""
    graph = json.loads(symbol.tojson())
    nodes, consumer_counts = graph["nodes"], _count_consumers(graph)
    for source in (_get_sources(node)[0] for node in nodes if node["op"] == "BatchNorm"):
        conv = nodes[source]
        if conv["op"] == "Convolution" and len(conv["inputs"]) == 3 and consumer_counts[source] == 1:
            bias = nodes[_get_sources(conv)[2]]["name"]
            if bias in weights and not weights[bias].any():
                conv["inputs"].pop()
                conv["attrs"]["no_bias"] = "True"
    return to_symbol(graph)


def pad_head_channels(
    symbol: mx.sym.Symbol, weights: Mapping[str, np.ndarray], heads: Collection[str]
) -> tuple[mx.sym.Symbol, dict[str, np.ndarray]]:
    """Zero-pad the `weights` named in `heads` to a multiple of CHANNEL_BLOCK, and slice the padding outputs off.

    oneDNN runs such a convolution several times as fast.
    """
    graph, weights = json.loads(symbol.tojson()), dict(weights)
    nodes: list[Node] = []
    new_indices: list[int] = []  # the new index of each original node
    for node in graph["nodes"]:
        node["inputs"] = _remap_inputs(node["inputs"], new_indices)
        nodes.append(node)
        parameters = [nodes[source] for source in _get_sources(node)[1:]]
        if node["op"] == "Convolution" and parameters[0]["name"] in heads:
            channels = int(node["attrs"]["num_filter"])
            if padding := -channels % CHANNEL_BLOCK:
                node["attrs"]["num_filter"] = str(channels + padding)
                for parameter in parameters:
                    values = weights[parameter["name"]]
                    zeros = np.zeros((padding, *values.shape[1:]), np.float32)
                    weights[parameter["name"]] = np.concatenate([values, zeros])
                    del parameter["attrs"]["__shape__"]
                attributes = {"axis": "1", "begin": "0", "end": str(channels)}
                inputs = [[len(nodes) - 1, 0, 0]]
                nodes.append({"op": "slice_axis", "name": f"{node['name']}_cut", "attrs": attributes, "inputs": inputs})
        new_indices.append(len(nodes) - 1)
    return to_symbol({**graph, "nodes": nodes, "heads": _remap_inputs(graph["heads"], new_indices)}), weights


def fold_batch_norms(
    symbol: mx.sym.Symbol, weights: Mapping[str, np.ndarray], kernels: Collection[str]
) -> tuple[mx.sym.Symbol, dict[str, np.ndarray]]:
    """Merge each BatchNorm of `symbol` into the convolution before it, if that has one of `kernels` and no bias.

    The BatchNorm's running statistics in `weights` become constant. Return the symbol, and the values of the new
    kernels and biases, which have the names of the old kernels and of the BatchNorms' shifts.
    """
    graph, constants = json.loads(symbol.tojson()), {}
    nodes = graph["nodes"]
    for node in (node for node in nodes if node["op"] == "BatchNorm"):
        conv, *parameters = (nodes[source] for source in _get_sources(node))
        is_bias_free = conv["op"] == "Convolution" and len(conv["inputs"]) == 2
        if is_bias_free and (kernel := nodes[_get_sources(conv)[1]]["name"]) in kernels:
            gamma, beta, mean, variance = (weights[parameter["name"]] for parameter in parameters)
            scale = gamma / np.sqrt(variance + float(node["attrs"]["eps"]))
            constants[kernel] = weights[kernel] * scale[:, None, None, None]
            constants[parameters[1]["name"]] = beta - mean * scale
            inputs = [*conv["inputs"], node["inputs"][2]]
            node.update(op="Convolution", attrs=conv["attrs"] | {"no_bias": "False"}, inputs=inputs)
    return to_symbol(graph), constants


def _remap_inputs(inputs: list[list[int]], new_indices: list[int]) -> list[list[int]]:
    return [[new_indices[source], *rest] for source, *rest in inputs]


def _get_sources(node: Node) -> list[int]:
    return [source for source, *_ in node["inputs"]]


def _count_consumers(graph: dict[str, Any]) -> Counter[int]:
    """Count the consumers of each node of `graph`."""
    return Counter(chain((source for source, *_ in graph["heads"]), *map(_get_sources, graph["nodes"])))

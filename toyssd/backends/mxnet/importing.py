"""Loading the files that `export(format="mxnet")` writes."""

import json
from pathlib import Path

from toyssd._runtime import mx, nd
from toyssd.backends.mxnet.graph import to_symbol
from toyssd.errors import InputError
from toyssd.modeling.model_info import ModelInfo
from toyssd.storage.model import Model, check_graph_operators
from toyssd.utils.file_reading import read_text

MXNET_SUFFIXES = ("-symbol.json", "-0000.params", "-info.json")


def get_mxnet_paths(path: Path) -> list[Path]:
    """Return the paths of the graph, the weights and the metadata. `path` is their prefix, or one of the first two."""
    prefix = str(path).removesuffix(".json").removesuffix(".params").removesuffix("-symbol").removesuffix("-0000")
    return [Path(prefix + suffix) for suffix in MXNET_SUFFIXES]


def import_mxnet_model(path: Path) -> Model:
    """Return the model of the MXNet export `path`, without the normalization and the anchors in its graph."""
    graph_path, weights_path, info_path = get_mxnet_paths(path)
    graph_text, info_text = read_text(graph_path), read_text(info_path)
    try:
        graph = json.loads(graph_text)
        check_graph_operators(graph, graph_path)
        weights = {name.partition(":")[2]: array.asnumpy() for name, array in nd.load(str(weights_path)).items()}
        normalization = {name: weights.pop(name).ravel().tolist() for name in ("mean", "std")}
        anchors, info = weights.pop("anchors")[0], json.loads(info_text) | normalization
        index = [node["op"] for node in graph["nodes"]].index("broadcast_div")  # the last step of the normalization
        graph["nodes"][index] = {"op": "null", "name": "data", "inputs": []}
        symbol = to_symbol({**graph, "heads": graph["heads"][1:]})
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, mx.MXNetError) as error:
        raise InputError(f"{graph_path} is damaged, or was not exported by toyssd: {error!s:.200}") from error
    return Model(ModelInfo.parse(info, info_path), symbol.tojson(), weights, anchors, {})

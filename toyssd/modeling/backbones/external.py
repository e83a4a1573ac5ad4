"""Any Gluon or GluonCV network as a backbone."""

import warnings
from collections.abc import Sequence

from toyssd._runtime import mx, nn
from toyssd.errors import InputError


def build_feature_extractor(network: nn.HybridBlock, layers: Sequence[str]) -> nn.SymbolBlock:
    """Build a backbone that returns the outputs of the named `layers` of `network`, and shares its parameters."""
    data = mx.sym.var("data")
    outputs = network(data)
    internals = mx.sym.Group(outputs if isinstance(outputs, list | tuple) else [outputs]).get_internals()
    output_names = {
        name.removeprefix(network.prefix).removesuffix("_output"): name
        for name in internals.list_outputs()
        if name.endswith("_output")
    }
    if not layers or any(layer not in output_names for layer in layers):
        raise InputError(
            f"`layers` must name feature layers of the backbone, got {list(layers)}",
            f"Its layers are: {', '.join(output_names)}",
        )
    with warnings.catch_warnings(action="ignore"):  # MXNet warns that the input's dtype is unspecified
        return mx.gluon.SymbolBlock(
            [internals[output_names[layer]] for layer in layers], data, params=network.collect_params()
        )

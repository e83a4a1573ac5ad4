"""Source patches that make MXNet 1.9.1 and GluonCV 0.10.5 work with NumPy 2 and Python 3.14.

They are applied in memory when a module is imported, so neither NumPy nor the installed files change.
"""

import re

import numpy as np

NUMPY_RENAMES = {
    "PZERO": "float64(0.0)",
    "NZERO": "float64(-0.0)",
    "NINF": "inf * -1",
    "PINF": "inf",
    "Inf": "inf",
    "NAN": "nan",
    "NaN": "nan",
    "float": "float64",
    "int": "int_",
    "alltrue": "all",
    "trapz": "trapezoid",
}

# A patch maps regular expressions to their replacements. None changes a line number.
RENAMED_NUMPY_ATTRIBUTES = {rf"(?<=np\.){old}\b": new for old, new in NUMPY_RENAMES.items()}
# These functions have no replacement in NumPy 2, so mxnet.numpy stops exporting them.
REMOVED = "(in1d|msort|mirr|npv|pmt|ppmt|pv|rate)"
# Operators parse their arguments from strings, and NumPy 2 formats a tuple of scalars as "(np.int64(3),)".
OPERATOR_ARGUMENTS = {
    r"\bstr\((s|v|val|shape)\)": r"format_argument(\1)",
    r"^import ctypes$": f"import ctypes; from {__name__} import format_argument",
}

PATCHES = {
    "mxnet._ctypes.ndarray": OPERATOR_ARGUMENTS,
    "mxnet._ctypes.symbol": OPERATOR_ARGUMENTS,
    "mxnet.io.io": OPERATOR_ARGUMENTS,
    "mxnet.symbol.symbol": OPERATOR_ARGUMENTS,
    "mxnet.gluon.contrib.estimator.event_handler": RENAMED_NUMPY_ATTRIBUTES,
    # Since Python 3.14 workers are not forked by default. They would import MXNet without these patches.
    "mxnet.gluon.data.dataloader": {r"multiprocessing\.(?=Pool\(|Process\()": "multiprocessing.get_context('fork')."},
    "mxnet.numpy.fallback": RENAMED_NUMPY_ATTRIBUTES | {rf"^(    '{REMOVED}',|{REMOVED} = .*)$": ""},
    "mxnet.numpy.utils": RENAMED_NUMPY_ATTRIBUTES,
    "mxnet.numpy_dispatch_protocol": {r"'(alltrue|sometrue|product|round_)',": ""},
    "mxnet.recordio": {r"\.tostring\(": ".tobytes("},
    # scipy.stats takes a third of the import time. SciPy loads it on first use.
    "mxnet.test_utils": RENAMED_NUMPY_ATTRIBUTES | {r"scipy\.stats as ss": "scipy", r"\bss\.": "scipy.stats."},
    # GluonCV raises if PyTorch 2 is installed. Only its MXNet half is needed.
    "gluoncv": {r"_require_pytorch_version\(.*": "raise ImportError"},
    "gluoncv.data.kitti.kitti_utils": RENAMED_NUMPY_ATTRIBUTES,
    "gluoncv.data.transforms.track": RENAMED_NUMPY_ATTRIBUTES,
    "gluoncv.model_zoo.hrnet": RENAMED_NUMPY_ATTRIBUTES,
    "gluoncv.model_zoo.rcnn.rpn.anchor": RENAMED_NUMPY_ATTRIBUTES,
    "gluoncv.utils.data.tracking": RENAMED_NUMPY_ATTRIBUTES,
    "gluoncv.utils.metrics.coco_detection": RENAMED_NUMPY_ATTRIBUTES,
}


def patch_source(module_name: str, source: str) -> str:
    """Return `source`, the code of the module `module_name`, with its patch applied."""
    for pattern, replacement in PATCHES.get(module_name, {}).items():
        source = re.sub(pattern, replacement, source, flags=re.MULTILINE)
    return source


def format_argument(value: object) -> str:
    """Return `str(value)` as in NumPy 1, without the type names of nested scalars.

    >>> format_argument((np.int64(3), np.float32(0.5), None))
    '(3, 0.5, None)'
    """
    text = str(value)
    if "np." not in text:  # the common case, in every operator call
        return text
    with np.printoptions(legacy="1.25"):
        return str(value)

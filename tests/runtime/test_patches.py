"""The MXNet and GluonCV functions that readers of the SSD course call work under NumPy 2."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from helpers import run_python, save_image, write_file

import toyssd
from toyssd._runtime import mx, nd, nn
from toyssd._runtime.patches import PATCHES, patch_source


@pytest.mark.parametrize("module_name", PATCHES)
def test_patch_changes_its_module_and_keeps_line_numbers(module_name):
    package, *parts = module_name.split(".")
    getattr(toyssd._runtime, {"mxnet": "mx"}.get(package, package))  # downloads the package if it is not installed
    path = Path(find_spec(package).origin).parent.joinpath(*parts or ["__init__"]).with_suffix(".py")
    source = path.read_text()
    patched = patch_source(module_name, source)
    assert patched != source and patched.count("\n") == source.count("\n")
    numpy_names = re.findall(r"^[^#>`'\"\n]*?\bo?np\.([a-zA-Z]\w*)", patched, re.MULTILINE)
    assert [name for name in numpy_names if not hasattr(np, name)] == []


def test_numpy_scalars_as_indices_and_operator_arguments():
    values, index = np.arange(12).reshape(3, 4), np.argmax([0, 0, 1])
    assert nd.array(values)[:, index].asnumpy().tolist() == [2, 6, 10]
    assert nd.array(values)[index, :index].asnumpy().tolist() == [8, 9]
    assert nd.zeros(tuple(np.array([2, 3]))).shape == (2, 3)
    anchors = nd.contrib.MultiBoxPrior(nd.zeros((1, 1, 1, 1)), sizes=list(np.array([0.5])))
    assert anchors.asnumpy().tolist() == [[[0.25, 0.25, 0.75, 0.75]]]


def test_numpy_scalars_in_a_hybridized_block():
    channels, kernel_size = np.array([5, 3])
    convolution = nn.Conv2D(channels, (kernel_size, kernel_size))
    convolution.initialize()
    convolution.hybridize()
    assert convolution(nd.zeros((1, 2, 8, 8))).shape == (1, 5, 6, 6)


def test_pack_img_writes_records_for_image_det_iter():
    image, row = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8), [0, 0.25, 0.25, 0.75, 0.5]
    writer = mx.recordio.MXRecordIO("data.rec", "w")
    writer.write(mx.recordio.pack_img(mx.recordio.IRHeader(0, [2, 5, *row], 0, 0), image, 1, ".png"))
    writer.close()
    batch = mx.image.ImageDetIter(1, (3, 32, 32), "data.rec").next()
    assert batch.label[0].asnumpy().tolist() == [[row]]
    assert np.array_equal(batch.data[0][0].asnumpy().transpose(1, 2, 0), image[..., ::-1])
    augmented = mx.image.ImageDetIter(1, (3, 16, 16), "data.rec", mean=True, rand_crop=1, rand_pad=1, rand_mirror=True)
    assert augmented.next().data[0].shape == (1, 3, 16, 16)


def test_gluoncv_coco_detection_metric(tmp_path):
    save_image(tmp_path / "val2017/1.jpg", 0)
    annotations = {
        "info": {},
        "images": [{"id": 1, "width": 100, "height": 50, "coco_url": "val2017/1.jpg"}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 5, 31, 21], "area": 651, "iscrowd": 0}],
    }
    write_file(tmp_path / "annotations/val.json", json.dumps(annotations))
    dataset = type("Cats", (toyssd.gluoncv.data.COCODetection,), {"CLASSES": ["cat"]})(str(tmp_path), splits="val")
    metric = toyssd.gluoncv.utils.metrics.COCODetectionMetric(dataset, str(tmp_path / "results"))
    metric.update(nd.array([[[10, 5, 40, 25]]]), nd.zeros((1, 1)), nd.ones((1, 1)))
    assert metric.get()[1][-1] == "100.0"


def test_data_loader_workers_without_a_main_script():
    code = """
import toyssd
from mxnet import gluon, nd
dataset = gluon.data.ArrayDataset(nd.arange(4)).transform(lambda value: 2 * value)
print([batch.asnumpy().ravel().tolist() for batch in gluon.data.DataLoader(dataset, 2, num_workers=2, timeout=60)])
"""
    assert run_python(code) == "[[0.0, 2.0], [4.0, 6.0]]"

"""Compatibility of the RecordIO reader and writer with MXNet."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from dataset_helpers import (
    ANNOTATIONS,
    write_dataset,
)
from helpers import get_annotations, save_image

import toyssd
from toyssd._runtime import mx
from toyssd.datasets.formats.recordio import pack_record


def test_mxnet_reads_written_records(tmp_path):
    directory = toyssd.save_dataset(
        toyssd.load_dataset(write_dataset(tmp_path / "in", "voc"), val_fraction=0), tmp_path / "out", "recordio"
    )
    batch = mx.image.ImageDetIter(2, (3, 32, 32), str(directory / "train.rec")).next()
    np.testing.assert_allclose(batch.label[0].asnumpy()[1], [[1, 0.1, 0.2, 0.3, 0.4], [-1] * 5], atol=1e-6)


def test_im2rec_records_load(tmp_path):
    write_dataset(tmp_path, "lst")
    tool, arguments = (
        str(Path(mx.__file__).parent / "tools/im2rec.py"),
        ["all.lst", ".", "--pack-label", "--encoding", ".jpg"],
    )
    code = f"""
import inspect, runpy, toyssd
from mxnet import recordio
exec(inspect.getsource(recordio).replace("tostring", "tobytes"), vars(recordio))  # its name in NumPy 2
runpy.run_path({tool!r}, run_name="__main__")
"""
    subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, check=True)
    dataset = toyssd.load_dataset(tmp_path / "all.rec")
    assert get_annotations(dataset) == ANNOTATIONS and not isinstance(dataset.train[0].source, Path)


def test_magic_number_in_record_round_trips(tmp_path):
    content = save_image(tmp_path / "a.png", 0).read_bytes()
    content += b"\0" * (-len(content) % 4) + bytes.fromhex("0a23d7ce") * 2 + b"end"
    records = mx.recordio.MXRecordIO(str(tmp_path / "a.rec"), "w")
    records.write(struct.pack("IfQQ7f", 7, 0, 0, 0, 2, 5, 0, 0, 0, 1, 1) + content)
    records.close()
    assert toyssd.load_dataset(tmp_path / "a.rec").train[0].source() == content
    assert pack_record(0, [2, 5, 0, 0, 0, 1, 1], content) == (tmp_path / "a.rec").read_bytes()


def test_classification_records_raise(tmp_path):
    records = mx.recordio.MXRecordIO(str(tmp_path / "a.rec"), "w")
    records.write(mx.recordio.pack(mx.recordio.IRHeader(0, 3.0, 0, 0), b"image"))
    records.close()
    with pytest.raises(toyssd.InputError, match="classification"):
        toyssd.load_dataset(tmp_path)

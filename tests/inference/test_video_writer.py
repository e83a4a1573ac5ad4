"""Encoding annotated videos."""

from pathlib import Path

import av
import pytest
from helpers import write_video
from prediction_helpers import DETECTOR, IMAGE

from toyssd.cli.prediction_outputs import predict_files


def test_variable_frame_rate_keeps_its_timestamps():
    timestamps = [0, 20, 40, 60, 1000, 2500, 2520]
    predict_files(DETECTOR, [write_video("a.mkv", [IMAGE] * 7, timestamps)], Path("out"))
    with av.open("out/a.mp4") as written:
        stream = written.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt) == ("h264", "yuv420p")
        assert [1000 * frame.time for frame in written.decode(stream)] == pytest.approx(timestamps)
        assert written.duration / 1e6 == pytest.approx(2.6, abs=0.15)

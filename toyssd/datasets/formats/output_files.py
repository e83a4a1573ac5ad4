"""The image and text output that the writers share."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image

from toyssd.datasets.dataset import Sample
from toyssd.utils.image_decoding import read_orientation
from toyssd.utils.progress import create_progress_bar

PNG_BIT_DEPTH_OFFSET = 24

BoxRows = Sequence[tuple[list[float], int]]  # the pixel xyxy and class id of each box


def get_box_rows(sample: Sample) -> BoxRows:
    """Return the boxes of `sample` without its ignored regions."""
    return list(zip(sample.pixel_boxes[~sample.crowd].tolist(), sample.class_ids[~sample.crowd].tolist()))


def write_content(path: Path, content: str | bytes) -> None:
    """Write `content` to `path`, text as UTF-8, and create the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def write_images(samples: Sequence[Sample], directory: Path, split: str, used_stems: set[str]) -> Iterator[Sample]:
    """Write the output of `encode_images` for `split` into `directory`, and yield the renamed samples."""
    for sample, content in encode_images(samples, split, used_stems):
        write_content(directory / sample.name, content)
        yield sample


def encode_images(samples: Sequence[Sample], split: str, used_stems: set[str]) -> Iterator[tuple[Sample, bytes]]:
    """Yield each of the `samples` of `split` under a unique file name, with its image. Updates `used_stems`."""
    for index, sample in enumerate(create_progress_bar(samples, f"Writing {split}")):
        content, suffix = encode_image(sample)
        stem = Path(sample.name).stem.encode(errors="replace").decode().replace("?", "_")
        stem = " ".join(stem.lstrip(".#").split()) or "image"
        while stem.casefold() in used_stems or stem.casefold() == "classes":
            stem = f"{stem}-{index}"
        used_stems.add(stem.casefold())
        yield replace(sample, name=stem + suffix), content


def encode_image(sample: Sample) -> tuple[bytes, str]:
    """Return the image of `sample` in an encoding that all decoders read identically, and its suffix.

    An upright, opaque, 8-bit JPEG or PNG is copied. Other JPEGs are encoded again, and the rest become PNG.
    """
    content = sample.source.read_bytes() if isinstance(sample.source, Path) else sample.source()
    is_jpeg = isinstance(content, bytes) and content.startswith(b"\xff\xd8")
    is_png = isinstance(content, bytes) and content.startswith(b"\x89PNG") and content[PNG_BIT_DEPTH_OFFSET] == 8
    if is_jpeg or is_png:
        header = Image.open(io.BytesIO(content))
        if header.mode in ("RGB", "L") and read_orientation(header) <= 1 and not header.has_transparency_data:
            return content, ".jpg" if is_jpeg else ".png"
    file = io.BytesIO()
    Image.fromarray(sample.read()).save(file, "JPEG" if is_jpeg else "PNG", quality=95, compress_level=2)
    return file.getvalue(), ".jpg" if is_jpeg else ".png"

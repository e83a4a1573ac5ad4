"""Decoding images to 8-bit RGB, with their EXIF orientation applied."""

import io
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from toyssd._runtime import cv2
from toyssd.errors import ImageIOError, InputError, UnreadableImageError
from toyssd.utils.image_depth import convert_to_rgb
from toyssd.utils.image_transforms import get_image_size

if TYPE_CHECKING:
    from tifffile import TiffPage

MAX_PIXELS = 175_000_000
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # TIFF and BigTIFF, in both byte orders
JPEG_END_MARKER = b"\xff\xd9"
EXIF_ORIENTATION_TAG = 0x0112
FLIP_AXES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # OpenCV's flip code for each EXIF orientation
UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".avif")
JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
DECODABLE_SUFFIXES = (*JPEG_SUFFIXES, ".png", ".bmp", ".webp", ".tif", ".tiff", ".jp2", ".ppm", ".pgm", ".gif")
IMAGE_SUFFIXES = DECODABLE_SUFFIXES + UNSUPPORTED_SUFFIXES

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL")  # MAX_PIXELS applies instead


class DecodedImage(NamedTuple):
    """The result of `decode_image`."""

    pixels: np.ndarray  # (H, W, 3) uint8, upright RGB
    size: tuple[int, int]  # the upright width and height of the original
    flaw: str = ""  # the decoder's message about a recoverable error


def decode_image(source: Path | bytes, side: int | None = None) -> DecodedImage:
    """Decode `source`, an image's path or content. The format is detected from the content, not from the suffix.

    With `side`, a large JPEG is decoded at a reduced scale that keeps its width and height at least `side`.
    """
    with open_image_file(source) as (file, name):
        if file.read(4) in TIFF_SIGNATURES:
            from toyssd.utils.tiff import read_pages  # tifffile is slow to import

            if len(pages := read_pages(file)) > 1:
                raise UnreadableImageError(f"{name} has {len(pages)} pages, not one image. Save one page per file")
            return decode_tiff_page(pages[0], file, name)
        file.seek(0)
        header = Image.open(io.BytesIO(content := file.read()))
        _check_pixel_count(header.width * header.height, name)
        return _apply_orientation(_decode_pixels(content, header, side), read_orientation(header))


@contextmanager
def open_image_file(source: Path | bytes) -> Iterator[tuple[BinaryIO, object]]:
    """Yield `source` as a binary file, and its name for messages. Decoding errors become UnreadableImageError."""
    name, signature = source if isinstance(source, Path) else "The image", b""
    try:
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            signature = file.read(12)
            file.seek(0)
            yield file, name
    except Image.DecompressionBombError as error:
        raise InputError(*_describe_size_limit(name)) from error
    except InputError, ImportError, MemoryError:
        raise
    except Exception as error:  # on corrupt data, the decoders raise exceptions of many types
        raise _create_decoding_error(name, signature, error) from error


def decode_tiff_page(page: TiffPage, file: BinaryIO, name: object) -> DecodedImage:
    """Decode `page` of the TIFF `file`. Error messages refer to the file as `name`."""
    from toyssd.utils.tiff import decode_page

    _check_pixel_count(page.imagewidth * page.imagelength, name)
    pixels, orientation = decode_page(page, file, name)
    return _apply_orientation(DecodedImage(pixels, get_image_size(pixels)), orientation)


def read_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation of `image`, which is 1 if its EXIF block is absent or malformed."""
    try:  # without the block, `getexif` would decode a whole PNG
        return image.getexif().get(EXIF_ORIENTATION_TAG, 1) if "exif" in image.info else 1
    except SyntaxError, struct.error:
        return 1


def _check_pixel_count(pixel_count: int, name: object) -> None:
    if pixel_count > MAX_PIXELS:
        raise InputError(*_describe_size_limit(name))


def _describe_size_limit(name: object) -> tuple[str, str]:
    return f"{name} is past the limit of {MAX_PIXELS // 10**6} megapixels", "Scale it down, or cut it into tiles"


def _decode_pixels(content: bytes, header: Image.Image, side: int | None) -> DecodedImage:
    if header.format in ("JPEG", "MPO"):
        return _decode_jpeg(content, header, side)
    if header.format == "GIF":
        return DecodedImage(convert_to_rgb(np.asarray(header.convert("RGBA"))), header.size)
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("OpenCV cannot decode it")
    if pixels.ndim == 3 and pixels.shape[2] > 2:
        pixels = cv2.mixChannels([pixels], [pixels.copy()], [0, 2, 2, 0])[0]  # BGR to RGB
    return DecodedImage(convert_to_rgb(pixels), get_image_size(pixels))


def _decode_jpeg(content: bytes, header: Image.Image, side: int | None) -> DecodedImage:
    width, height = size = header.size
    scale_divisor = next((n for n in (8, 4, 2) if side and min(size) >= n * side), 1)
    min_size = {"min_width": math.ceil(width / scale_divisor), "min_height": math.ceil(height / scale_divisor)}
    try:  # some cameras omit the end marker
        return DecodedImage(simplejpeg.decode_jpeg(content + JPEG_END_MARKER, **min_size), size)
    except ValueError as error:
        if "premature end" in str(error).lower():
            raise
        return DecodedImage(np.array(header.convert("RGB")), size, str(error))  # Pillow skips stray bytes


def _apply_orientation(decoded: DecodedImage, orientation: int) -> DecodedImage:
    pixels, (width, height), flaw = decoded
    if orientation in (5, 6, 7, 8):
        pixels, width, height = cv2.transpose(pixels), height, width
    if orientation in FLIP_AXES:
        pixels = cv2.flip(pixels, FLIP_AXES[orientation])
    return DecodedImage(pixels, (width, height), flaw)


def _create_decoding_error(name: object, signature: bytes, error: Exception) -> UnreadableImageError:
    if not signature and (reason := getattr(error, "strerror", None)):
        return ImageIOError(f"Cannot read {name}: {reason}")
    if signature[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftyphevc", b"ftypavif"):
        return UnreadableImageError(
            f"{name} is a HEIC or AVIF image, which OpenCV cannot decode. Convert it to JPEG (heif-convert does)"
        )
    return UnreadableImageError(f"{name} is not an image, or is truncated or damaged")


def to_rgb_array(image: Any) -> np.ndarray:
    """Convert a gray, RGB or RGBA `image` (NumPy, MXNet or Pillow) to (H, W, 3) uint8, as `decode_image` would."""
    is_pillow_image, orientation = isinstance(image, Image.Image), 1
    if is_pillow_image:
        image.load()  # applies the orientation of a TIFF
        orientation = read_orientation(image)
        if not image.mode.startswith(("I", "F")):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    array = image.asnumpy() if hasattr(image, "asnumpy") else np.asarray(image)
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))):
        raise InputError(f"An image must be an array of (height, width, 3), not {array.shape}")
    _check_pixel_count(array.shape[0] * array.shape[1], f"An array of {array.shape}")
    if array.dtype not in (np.uint8, np.uint16) and not is_pillow_image:
        raise InputError(f"An image must be uint8, not {array.dtype}", "Scale it to 0..255, then use .astype('uint8')")
    return _apply_orientation(DecodedImage(convert_to_rgb(array), get_image_size(array)), orientation).pixels

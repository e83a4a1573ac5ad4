"""Prediction sources: images, videos, cameras and URLs, given directly or by directory or glob pattern."""

import glob
import http.client
import io
import os
import re
import string
import urllib.request
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import numpy as np
from PIL import Image, UnidentifiedImageError

from toyssd._runtime import cv2
from toyssd.datasets.listing import list_files
from toyssd.errors import InputError
from toyssd.utils.image_decoding import IMAGE_SUFFIXES, decode_image, to_rgb_array
from toyssd.utils.image_frames import count_frames

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".avi", ".divx", ".mkv", ".webm", ".ogv", ".flv", ".f4v", ".wmv"),
    *(".asf", ".mpg", ".mpeg", ".m2v", ".vob", ".mod", ".ts", ".mts", ".m2ts", ".mxf", ".dv", ".dav", ".y4m", ".rm"),
    *(".mjpg", ".mjpeg", ".h264", ".264", ".h265", ".hevc", ".nut", ".ivf", ".lrv"),
)  # selects videos in a directory; a file given by name may have any suffix
URL_PATTERN = re.compile(r"\s*[a-z][a-z0-9+]+://", re.IGNORECASE)
URL_SCHEMES = ("http", "https", "rtsp", "rtsps", "rtmp", "rtmps")
TIMEOUT_SECONDS = 15  # for connecting to a URL, and for each read
MAX_DOWNLOAD_BYTES = 256 * 2**20  # for one image


@dataclass(frozen=True)
class Url:
    """A URL whose string form omits the credentials and the query, which may be secret."""

    url: str

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            # An unescaped `/`, `?` or `#` in a password ends the host early, which would print the rest as the path.
            is_valid = (
                parts.hostname and parts.port != 0 and not parts.netloc.endswith(":") and "@" not in parts.fragment
            )
        except ValueError:
            is_valid = False
        if not is_valid:
            advice = "In a user name or password, write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D"
            raise InputError("A URL has an invalid host or port", advice)
        if parts.scheme not in URL_SCHEMES:
            raise InputError(f"Cannot read {self}: the scheme must be one of {', '.join(URL_SCHEMES)}")

    def __repr__(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def suffix(self) -> str:
        """The suffix of the URL's path."""
        return PurePosixPath(urlsplit(self.url).path).suffix

    def encode(self) -> str:
        """Return the complete URL, with spaces and non-ASCII characters in its path and query percent-encoded."""
        parts = urlsplit(self.url)
        path, query = (quote(text, safe=string.punctuation) for text in (parts.path, parts.query))
        return parts._replace(path=path, query=query).geturl()


@dataclass(frozen=True)
class Camera:
    """A local camera, identified by its device index."""

    index: int

    def __repr__(self) -> str:
        return f"camera {self.index}"


MediaSource = Path | Url | Camera
ErrorHandler = Callable[[Any, InputError], None]  # receives a source and its error


def parse_source(source: Any) -> Any:
    """Convert a string, path or integer `source` to a `MediaSource`, and a file object to bytes. Keep others."""
    if isinstance(source, int | np.integer) and not isinstance(source, bool):
        return Camera(int(source))
    if isinstance(source, str) and URL_PATTERN.match(source):
        return Url(source.strip())
    if isinstance(source, str) and source.isdecimal() and not os.path.exists(source):
        return Camera(int(source))
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser()
    if isinstance(source, io.TextIOBase):
        raise InputError("source is a file object in text mode", "Open it with mode='rb'")
    if hasattr(source, "read") and not hasattr(source, "__array__") and not isinstance(source, cv2.VideoCapture):
        source = source.read()
    return bytes(source) if isinstance(source, bytearray | memoryview) else source


def is_collection(source: Any) -> bool:
    """Return whether the parsed `source` is a directory or a glob pattern such as photos/*.jpg."""
    return isinstance(source, Path) and (source.is_dir() or (not source.exists() and glob.has_magic(str(source))))


def is_video(source: Any) -> bool:
    """Return whether the parsed `source` has frames. Without a known suffix, any content but an image counts."""
    if isinstance(source, Camera | Url):
        return isinstance(source, Camera) or source.suffix.lower() not in IMAGE_SUFFIXES
    if isinstance(source, Path) and source.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES:
        return source.suffix.lower() in VIDEO_SUFFIXES or is_multi_frame_image(source)
    if not (isinstance(source, bytes) or (isinstance(source, Path) and source.is_file())):
        return False
    if is_multi_frame_image(source):
        return True
    try:
        with Image.open(source if isinstance(source, Path) else io.BytesIO(source)) as header:
            return header.format == "MPEG"
    except UnidentifiedImageError:
        return not (isinstance(source, bytes) and source.startswith((b"II*\0", b"MM\0*")))  # TIFF signatures
    except OSError, Image.DecompressionBombError:
        return False  # decode_image reports the cause


def is_multi_frame_image(source: Any) -> bool:
    """Return whether the parsed `source` is an animated image or a multi-page TIFF."""
    if isinstance(source, Path):
        return source.suffix.lower() not in (".jpg", ".jpeg", *VIDEO_SUFFIXES) and count_frames(source) > 1
    return isinstance(source, bytes) and count_frames(source) > 1


def find_sources(sources: Iterable[Any], on_error: ErrorHandler) -> list[MediaSource]:
    """Parse `sources`, expand directories and glob patterns, and remove duplicates. Missing ones go to `on_error`."""
    unique_sources: dict[object, MediaSource] = {}
    for source in map(parse_source, sources):
        try:
            is_path = isinstance(source, Path)
            unique_sources |= {file.absolute(): file for file in list_media(source)} if is_path else {source: source}
        except InputError as error:
            on_error(source, error)
    return list(unique_sources.values())


def list_media(source: Path) -> list[Path]:
    """Return the images and videos of `source`: a file, a directory or a glob pattern. Raise if there are none."""
    suffixes = IMAGE_SUFFIXES + VIDEO_SUFFIXES
    if is_collection(source) and not source.exists():
        files = [Path(name) for name in sorted(glob.glob(str(source), recursive=True)) if os.path.isfile(name)]
    else:
        files = list_files(source, suffixes).files
    files = [file for file in files if file == source or file.suffix.lower() in suffixes]
    if not files:
        raise InputError(f"{source} {'contains' if source.exists() else 'matches'} no images or videos")
    return files


def resolve_image(source: Any, bgr: bool | None = None) -> Path | np.ndarray:
    """Return the image `source` as a path to decode later, or as RGB pixels. A color array requires `bgr`."""
    source = parse_source(source)
    if (isinstance(source, Url | Camera) and is_video(source)) or is_multi_frame_image(source):
        name = "The content" if isinstance(source, bytes) else source
        raise InputError(
            f"{name} has several frames, so it cannot be an item of a list", "Pass it as `source` by itself"
        )
    if isinstance(source, Path):
        return source
    if isinstance(source, Url | bytes):
        content = _download_image(source) if isinstance(source, Url) else source
        if isinstance(source, Url) and is_multi_frame_image(content):
            raise InputError(f"{source} has several frames", "Download it, and pass the file")
        return decode_image(content).pixels
    pixels = to_rgb_array(source)
    if isinstance(source, Image.Image) or np.shape(source)[2:] in ((), (1,)):
        return pixels
    if bgr is None:
        raise InputError(
            "An array does not record its channel order, so `bgr` is required",
            "Pass bgr=True for an array from OpenCV, or bgr=False for RGB, as from Pillow, imageio or Sample.read",
        )
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if bgr else pixels


def _download_image(url: Url) -> bytes:
    parts, passwords = urlsplit(url.encode()), urllib.request.HTTPPasswordMgrWithDefaultRealm()
    request_url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    if parts.username:
        passwords.add_password(None, request_url, unquote(parts.username), unquote(parts.password or ""))
    handlers = urllib.request.HTTPBasicAuthHandler(passwords), urllib.request.HTTPDigestAuthHandler(passwords)
    try:
        with urllib.request.build_opener(*handlers).open(request_url, timeout=TIMEOUT_SECONDS) as response:
            content, missing_bytes = response.read(MAX_DOWNLOAD_BYTES + 1), response.length
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"Cannot read {url}: {getattr(error, 'reason', type(error).__name__)}") from None
    if len(content) > MAX_DOWNLOAD_BYTES:
        raise InputError(f"{url} exceeds the limit of {MAX_DOWNLOAD_BYTES >> 20} MB for one image")
    if missing_bytes:
        raise InputError(f"{url} is incomplete: the connection closed {missing_bytes:,} bytes early")
    return content

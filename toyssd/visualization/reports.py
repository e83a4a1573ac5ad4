"""Rendering self-contained HTML reports. Every value is escaped, so users' text stays text."""

import base64
import io
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from toyssd.utils.file_writing import claim_unused_directory

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_FILE = "report.html"
TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)


def open_report_directory(output: Path | None, run_directory: Path | None, name: str) -> AbstractContextManager[Path]:
    """Yield `output`, or else a new directory `name`: in `run_directory` if it is writable, or in the current one."""
    parent = run_directory if run_directory and os.access(run_directory, os.W_OK) else Path()
    return nullcontext(output) if output else claim_unused_directory(parent / name)


def render_template(template: str, **values: Any) -> str:
    """Render the file `template` in templates/ with `values`."""
    return TEMPLATES.get_template(template).render(values)


def encode_png(figure: Figure) -> bytes:
    """Encode `figure` as PNG."""
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()


def encode_image_url(image: Image.Image) -> str:
    """Encode `image` as a JPEG data URL."""
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return encode_data_url("jpeg", file.getvalue())


def encode_data_url(subtype: str, content: bytes) -> str:
    """Return a data URL for the image `content`, whose MIME subtype is `subtype`."""
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"

"""Drawing boxes and class names on images, and arranging images in a grid."""

import logging
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from toyssd.boxes import compute_box_area, denormalize_boxes

log = logging.getLogger(__name__)

MIN_LABELLED_SIZE = 12  # pixels: the tag of a smaller box would hide adjacent objects
IGNORED_COLOR = "#707070"
PALETTE = ("#e6194b", "#1f77f4", "#2ca02c", "#f58231", "#911eb4", "#009999", "#d020c0", "#8c564b", "#808000", "#000075")


class Tag(NamedTuple):
    """The rendered label of a box, and where it may be drawn."""

    pixels: np.ndarray
    left: int
    tops: list[int]  # in order of preference


@cache
def find_font(text: str) -> str | None:
    """Return the path of an installed font that has every glyph of `text`, or None."""
    from matplotlib import font_manager, ft2font

    code_points = {ord(character) for character in text if not character.isspace()}
    font_paths = sorted(font_manager.findSystemFonts(), key=lambda path: ("Sans" not in path, "Bold" in path, path))
    for path in [str(font_manager.findfont("DejaVu Sans")), *font_paths]:
        try:
            font = ft2font.FT2Font(path)
        except RuntimeError, OSError:
            continue
        if font.scalable and all(map(font.get_char_index, code_points)):
            return path
    log.warning("No installed font can draw %r, so its index is drawn. Install Noto (fonts-noto, fonts-noto-cjk)", text)
    return None


def resolve_text(name: str, index: int) -> tuple[str, str | None]:
    """Return `name` and the path of its font (None for the default), or `index` as text if no font can draw it."""
    name = " ".join(name.split())
    if name.isascii():
        return name, None
    return (name, path) if (path := find_font(name)) else (f"#{index}", None)


def draw_boxes(
    image: np.ndarray,
    boxes: np.ndarray,
    class_ids: np.ndarray,
    classes: Sequence[str],
    scores: np.ndarray | None = None,
    color: str | None = None,
    labels: bool = True,
) -> np.ndarray:
    """Return a copy of the RGB `image` with (N, 4) normalized xyxy `boxes`, colored by `class_ids` or in `color`.

    With `labels`, each box has a tag with its name in `classes` and its item of `scores`. Outlines and tags scale with
    the box and lie outside it, so that they do not hide a small object. A tag moves where it would intersect that of an
    earlier box.
    """
    canvas, (height, width) = np.array(image, order="C"), image.shape[:2]
    pixel_boxes, longer_side = denormalize_boxes(np.reshape(boxes, (-1, 4)), (width, height)), max(height, width)
    box_sizes = np.sqrt(compute_box_area(pixel_boxes)).tolist()
    tags: list[Tag] = []
    for index in reversed(range(len(pixel_boxes))):  # the outline of the highest score is drawn last
        class_id, (x1, y1, x2, y2) = int(class_ids[index]), map(round, pixel_boxes[index].tolist())
        box_color = color or PALETTE[class_id % len(PALETTE)]
        thickness = round(min(max(box_sizes[index] / 20, 1), max(2, longer_side // 400)))
        left, top, rgb = max(x1 - thickness, 0), max(y1 - thickness, 0), ImageColor.getrgb(box_color)
        region = canvas[top : y2 + thickness, left : x2 + thickness]
        region[:thickness] = region[-thickness:] = region[:, :thickness] = region[:, -thickness:] = rgb
        if labels and box_sizes[index] >= MIN_LABELLED_SIZE:
            size = round(min(max(box_sizes[index] / 4, 9), max(11, longer_side // 55)))
            tag = _render_tag(*resolve_text(classes[class_id], class_id), size, box_color)
            if scores is not None:  # in the default font, as one that has the name's glyphs may lack digits
                tag = np.hstack([tag, _render_tag(f"{scores[index]:.2f}", None, size, box_color)])
            above = y1 - thickness - len(tag)
            below = max(y1 if y2 - y1 > 4 * len(tag) else y2 + thickness, 0)  # inside a large object
            tops = [y for y in (above, above - len(tag), below, below + len(tag), below + 2 * len(tag)) if y >= 0]
            tags.append(Tag(tag, max(0, min(left, width - tag.shape[1])), tops))
    _draw_tags(canvas, tags[::-1])  # over all outlines
    return canvas


def _draw_tags(canvas: np.ndarray, tags: Sequence[Tag]) -> None:
    """Draw each of `tags` on `canvas` where no earlier one is, or else behind those at its preferred position."""
    is_covered = np.zeros(canvas.shape[:2], bool)
    for pixels, left, tops in tags:
        regions = [np.s_[top : top + len(pixels), left : left + pixels.shape[1]] for top in tops]
        free_regions = (r for r in regions if len(is_covered[r]) == len(pixels) and not is_covered[r].any())
        region = next(free_regions, regions[0])
        height, width = is_covered[region].shape
        np.copyto(canvas[region], pixels[:height, :width], where=~is_covered[region][..., None])
        is_covered[region] = True


def draw_batch(
    images: np.ndarray, labels: np.ndarray, classes: Sequence[str], mean: Sequence[float], std: Sequence[float]
) -> Image.Image:
    """Return a grid of the (B, 3, H, W) `images`, which were normalized with `mean` and `std`, with their boxes.

    `labels` is (B, M, 5): an index into `classes` and a normalized xyxy box. A row with a negative class is an ignored
    region, which is drawn in gray, or padding if its box has no area.
    """
    drawings = []
    for image, rows in zip((images.transpose(0, 2, 3, 1) * std + mean).round().clip(0, 255).astype(np.uint8), labels):
        class_ids, boxes = rows[:, 0].astype(int), rows[:, 1:]
        is_ignored = (class_ids < 0) & (compute_box_area(boxes) > 0)
        image = draw_boxes(image, boxes[is_ignored], class_ids[is_ignored], classes, color=IGNORED_COLOR, labels=False)
        drawings.append(draw_boxes(image, boxes[class_ids >= 0], class_ids[class_ids >= 0], classes))
    return make_image_grid(drawings)


def make_image_grid(images: Sequence[np.ndarray], captions: Sequence[str] = (), columns: int = 4) -> Image.Image:
    """Arrange RGB `images` in rows of `columns`, each above its item of `captions`."""
    width, height = (max(image.shape[axis] for image in images) + 6 for axis in (1, 0))
    height += 18 if captions else 0
    grid = Image.new("RGB", (min(columns, len(images)) * width, -(-len(images) // columns) * height), "white")
    for index, image in enumerate(images):
        x, y = index % columns * width + 3, index // columns * height + 3
        grid.paste(Image.fromarray(image), (x, y))
        if captions:
            caption = _render_tag(*resolve_text(captions[index], index), 12, "#333333")
            grid.paste(Image.fromarray(caption), (x, y + len(image)))
    return grid


@cache
def _load_font(path: str | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)


@lru_cache(maxsize=2048)
def _render_tag(text: str, path: str | None, size: int, color: str) -> np.ndarray:
    text, font = text[:80], _load_font(path, size)
    tag = Image.new("RGB", (int(font.getlength(text)) + 5, round(size * 1.3)), color)
    ImageDraw.Draw(tag).text((2, tag.height / 2), text, "white", font, anchor="lm")
    return np.asarray(tag)

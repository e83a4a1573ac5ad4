"""Plotting functions for the notebooks. Boxes are in normalized xyxy format."""

import os
from collections.abc import Mapping, Sequence
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator
from matplotlib_inline.backend_inline import set_matplotlib_formats

from toyssd.boxes import centers_to_corners, corners_to_centers
from toyssd.visualization import draw_box_outline, draw_grid

SHORT = "TOYSSD_SHORT" in os.environ  # the tests set it, to shorten training


def create_axes(columns=1, rows=1, size=3.2, aspect_ratio=1.0, is_photo=False):
    """Return a flat array of `rows` × `columns` axes. `is_photo` selects JPEG output, to reduce the file size."""
    set_matplotlib_formats("jpeg" if is_photo else "png")
    shape = (columns * size * aspect_ratio, rows * size)
    return plt.subplots(rows, columns, figsize=shape, dpi=80, layout="constrained", squeeze=False)[1].ravel()


def show_images(*entries, columns=None, size=3.2):
    """Show `entries`, each a (title, image, boxes by color) tuple, in `columns` columns of `size` inches."""
    columns = columns or len(entries)
    height, width = entries[0][1].shape[:2]
    axes = create_axes(columns, -(-len(entries) // columns), size, width / height, is_photo=True)
    for ax, (title, image, boxes_by_color) in zip(axes, entries):
        height, width = image.shape[:2]
        ax.imshow(image, extent=(0, width, height, 0), cmap="gray")
        for color, boxes in boxes_by_color.items():
            for box in np.reshape(boxes, (-1, 4)):
                draw_box_outline(ax, box * (width, height, width, height), color, linewidth=1.3)
        ax.set(title=title, xlabel="x (px)", ylabel="y (px)", xlim=(0, width), ylim=(height, 0))


def show_grids(*entries, size=3.2):
    """Show `entries`, each a (title, grid size, boxes by color) tuple. Gold boxes are filled."""
    for ax, (title, grid_size, boxes_by_color) in zip(create_axes(len(entries), size=size), entries):
        draw_grid(grid_size, grid_size, ax).set_title(title)
        for color, boxes in boxes_by_color.items():
            for box in np.reshape(boxes, (-1, 4)):
                draw_box_outline(ax, box * grid_size, color, fill=color == "gold", linewidth=1.4)


def plot_curves(*entries, **limits):
    """Plot `entries`, each an (x label, y label, (xs, ys) by name) tuple. `limits` are passed to `Axes.set`."""
    for ax, (xlabel, ylabel, lines) in zip(create_axes(len(entries), aspect_ratio=1.35), entries):
        for name, (xs, ys) in lines.items():
            ax.plot(xs, ys, ".-" if len(xs) < 35 else "-", label=name)
        ax.set(xlabel=xlabel, ylabel=ylabel, **limits)
        ax.grid(alpha=0.3)
        ax.legend()


def plot_bars(charts: Mapping[str, Mapping[str, float]], unit: str):
    """Plot a horizontal bar chart for each title in `charts`, with `unit` as the x label."""
    rows = max(map(len, charts.values()))
    size = 1 + 0.3 * rows
    for ax, (title, values) in zip(create_axes(len(charts), size=size, aspect_ratio=5.2 / size), charts.items()):
        ax.bar_label(ax.barh(list(values), list(values.values())), fmt="%.1f", padding=2)
        ax.set(title=title, xlabel=unit)
        ax.margins(x=0.15)
        ax.invert_yaxis()


def plot_histograms(values: Mapping[str, np.ndarray], xlabel: str, threshold: float):
    """Plot overlaid histograms of `values` in [0, 1], with a dashed line at `threshold`."""
    (ax,) = create_axes(aspect_ratio=2)
    for name, series in values.items():
        ax.hist(series, np.linspace(0, 1, 41), alpha=0.6, label=name)
    ax.axvline(threshold, color="k", linestyle="--")
    ax.set(xlabel=xlabel, ylabel="boxes")
    ax.legend()


def plot_heatmaps(maps: Mapping[str, np.ndarray], unit: str):
    """Plot `maps` of values in [0, 1], with one color bar labelled `unit`."""
    for ax, (title, values) in zip(axes := create_axes(len(maps), aspect_ratio=1.1), maps.items()):
        image = ax.imshow(values, vmin=0, vmax=1)
        ax.set(title=title, xlabel="x (cells)", ylabel="y (cells)")
    ax.figure.colorbar(image, ax=axes, label=unit)


def draw_flowchart(*steps: str, shortcut: tuple[int, int] | None = None):
    """Draw `steps` as a chain of nodes. `shortcut` contains the indices of two nodes to connect as well."""
    (ax,) = create_axes(size=1.7, aspect_ratio=1.15 * len(steps))
    nodes = [_draw_node(ax, (index + 0.5) / len(steps), 0.4, text, f"C{index}") for index, text in enumerate(steps)]
    for first, second in pairwise(nodes):
        _draw_arrow(ax, first, second)
    if shortcut:
        _draw_arrow(ax, nodes[shortcut[0]], nodes[shortcut[1]], curvature=-0.2)


def draw_channel_layout(layouts: Mapping[str, Sequence[str]], anchor_count: int):
    """Draw each head's output channels for `anchor_count` anchors. `layouts` names one anchor's channels."""
    for ax, (title, names) in zip(create_axes(rows=len(layouts), size=1.6, aspect_ratio=5.5), layouts.items()):
        for channel in range(anchor_count * len(names)):
            anchor, index = divmod(channel, len(names))
            ax.bar(channel, 1, 0.95, color=f"C{anchor}", alpha=0.35, label=None if index else f"anchor {anchor}")
            ax.text(channel, 0.5, names[index], ha="center", va="center")
        ax.set(title=title, xlabel="output channel", xticks=range(anchor_count * len(names)), yticks=[])
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def draw_concatenation(shapes: Sequence[tuple], flat_shapes: Sequence[tuple], joined_shape: tuple):
    """Draw how predictions of two `shapes` are flattened to `flat_shapes` and concatenated to `joined_shape`."""
    (ax,) = create_axes(size=2, aspect_ratio=4.2)
    concat_node = _draw_node(ax, 0.88, 0.5, f"concat_preds\n{joined_shape}", "C2")
    for y, shape, flat_shape, color in zip([0.8, 0.2], shapes, flat_shapes, ["C0", "C1"]):
        flat = _draw_node(ax, 0.5, y, f"flatten_pred\n{flat_shape}", color)
        _draw_arrow(ax, _draw_node(ax, 0.12, y, f"class head\n{shape}", color), flat)
        _draw_arrow(ax, flat, concat_node)


def draw_tree(root: str, children: Sequence[str]):
    """Draw the block `root` above its `children`."""
    (ax,) = create_axes(size=2, aspect_ratio=4.2)
    root_node = _draw_node(ax, 0.5, 0.85, root, "0.4")
    for index, text in enumerate(children):
        _draw_arrow(ax, root_node, _draw_node(ax, (index + 0.5) / len(children), 0.2, text, f"C{index}"))


def draw_forward_pass(steps: Sequence[str], heads: Sequence[str], result: str):
    """Draw the feature maps `steps` in a chain, each connected through its entry of `heads` to `result`."""
    (ax,) = create_axes(size=3.2, aspect_ratio=3)
    previous, result_node = (
        _draw_node(ax, 0.04, 0.88, "image\n256×256", "0.4"),
        _draw_node(ax, 0.58, 0.06, result, "C2"),
    )
    for scale, (step, text) in enumerate(zip(steps, heads)):
        current, head = (
            _draw_node(ax, 0.22 + 0.18 * scale, 0.88, step),
            _draw_node(ax, 0.22 + 0.18 * scale, 0.5, text, "C1"),
        )
        for first, second in [(previous, current), (current, head), (head, result_node)]:
            _draw_arrow(ax, first, second)
        previous = current


def draw_box_regression(candidates: Mapping[str, Sequence[float]], target: Sequence[float]):
    """Draw how each of `candidates` is scaled and then translated onto `target`."""
    for ax, (title, candidate) in zip(create_axes(len(candidates)), candidates.items()):
        (x, y, _, _), (u, v, width, height) = 10 * corners_to_centers([candidate, target])
        draw_grid(10, 10, ax).set_title(title)
        draw_box_outline(ax, centers_to_corners([x, y, width, height]), "C0", linestyle=":", linewidth=1)
        draw_box_outline(ax, np.multiply(candidate, 10), "C0")
        draw_box_outline(ax, np.multiply(target, 10), "C2")
        ax.plot([x, u, u], [y, y, v], "k.--")


def draw_roi(title: str, values: np.ndarray, region: np.ndarray, result: np.ndarray, rounded: bool):
    """Draw `region` (xyxy in cells) on the feature map `values`, beside `result`. `rounded` selects RoI pooling."""
    left, right = create_axes(2)
    _draw_matrix(left, values, f"{title}: input", 0, values.max())
    _draw_matrix(right, result, "Output", 1, values.max())
    draw_box_outline(left, region + 0.5, "C3")  # the operators put a cell's index at its center
    if rounded:
        draw_box_outline(left, region.round() + np.array([0, 0, 1, 1]), "k", linestyle="--")
    else:
        xs, ys = (low + (high - low) * (np.arange(4) + 0.5) / 4 + 0.5 for low, high in region.reshape(2, 2).T)
        left.plot(*np.meshgrid(xs, ys), "k.")


def draw_points(points_per_image: Sequence[np.ndarray]):
    """Draw `points_per_image`, each (N, 2) in normalized coordinates, on the images of the current figure."""
    for ax, points in zip(plt.gcf().axes, points_per_image):
        size = ax.get_xlim()[1], ax.get_ylim()[0]
        ax.scatter(*(points * size).T, s=60 / len(points) ** 0.5, color="yellow", linewidths=0)


def _draw_matrix(ax, values, title, digits, max_value):
    ax.imshow(values, extent=(0, values.shape[1], len(values), 0), cmap="Blues", alpha=0.55, vmin=0, vmax=max_value)
    for (y, x), value in np.ndenumerate(values):
        ax.text(x + 0.5, y + 0.5, f"{value:.{digits}f}", ha="center", va="center", fontsize=8)
    ax.set(title=title, xlabel="x (cells)", ylabel="y (cells)")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))


def _draw_node(ax, x, y, text, color="C0"):
    ax.axis("off")
    box_style = {"boxstyle": "round,pad=0.45", "facecolor": color, "alpha": 0.25, "edgecolor": color}
    return ax.text(x, y, text, ha="center", va="center", fontsize=9, bbox=box_style)


def _draw_arrow(ax, first, second, curvature=0.0):
    endpoints = {"patchA": first.get_bbox_patch(), "patchB": second.get_bbox_patch()}
    style = {"arrowstyle": "->", "connectionstyle": f"arc3,rad={curvature}", **endpoints}
    ax.annotate("", second.get_position(), first.get_position(), arrowprops=style)

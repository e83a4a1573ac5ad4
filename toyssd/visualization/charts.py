"""The charts of runs and reports. They need no display, and do not use pyplot's global state."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import methodcaller

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

from toyssd.visualization.drawing import PALETTE, resolve_text

MAX_NAMED_CLASSES = 40
MAX_NAME_LENGTH = 40


def plot_training_curves(history: Sequence[Mapping[str, float]]) -> Figure:
    """Plot the losses and the validation mAP by epoch. `history` has the rows of metrics.csv."""
    figure = Figure((9, 3.4))
    figure.subplots_adjust(0.08, 0.15, 0.98, 0.9, 0.25)
    panels = {"Training loss": ("class_loss", "box_loss"), "Validation mAP": ("map50", "map50_95")}
    names = {"class_loss": "class", "box_loss": "box", "map50": "mAP50", "map50_95": "mAP50-95"}
    for ax, (title, keys) in zip(figure.subplots(1, 2), panels.items()):
        for key in keys:
            rows = [row for row in history if key in row]
            # Scores on different numbers of images are not comparable, so no line connects them.
            for count, group in groupby(rows, methodcaller("get", "val_images" if "map50" in keys else None)):
                label = f"{names[key]}, {count:,.0f} images" if count else names[key]
                epochs, values = zip(*[(row["epoch"], row[key]) for row in group])
                ax.plot(epochs, values, ".-" if len(values) > 1 else "*", color=f"C{keys.index(key)}", label=label)
        ax.set(title=title, xlabel="epoch", xlim=(0, None), ylim=(0, 1.02 if "map50" in keys else None))
        ax.grid(alpha=0.3)
        if ax.lines:
            ax.legend(loc="best" if "map50" in keys else "upper right", fontsize="small")
    return figure


def plot_precision_recall(precision: np.ndarray, classes: Sequence[str]) -> Figure:
    """Plot a curve for each of the C `classes`. `precision` is (recall levels, C), NaN without ground truth."""
    figure = Figure((7.5, 4.5), layout="constrained")
    ax = figure.subplots(
        subplot_kw={"title": "Precision against recall at IoU 0.5", "xlabel": "recall", "ylabel": "precision"}
    )
    class_ids = np.flatnonzero(~np.isnan(precision[0])).tolist()
    for index in class_ids:
        style = ("-", "--", ":", "-.")[index // len(PALETTE) % 4]
        ax.plot(np.linspace(0, 1, len(precision)), precision[:, index], style, color=PALETTE[index % len(PALETTE)])
    ax.set(xlim=(0, 1), ylim=(0, 1.02))
    ax.grid(alpha=0.3)
    named_ids = class_ids[:MAX_NAMED_CLASSES]
    legend = figure.legend(
        ax.lines[: len(named_ids)], ["-"] * len(named_ids), loc="outside right upper", ncols=1 + len(named_ids) // 21
    )
    for text, index in zip(legend.get_texts(), named_ids):
        _set_class_name(text, classes[index], index, f" (AP {precision[:, index].mean():.2f})")
    return figure


def plot_threshold_curves(thresholds: np.ndarray, precision: np.ndarray, recall: np.ndarray, selected: float) -> Figure:
    """Plot `precision` and `recall` against the score `thresholds`, and mark the `selected` threshold."""
    figure = Figure((7.5, 4.5), layout="constrained")
    ax = figure.subplots(
        subplot_kw={"title": "Precision and recall at IoU 0.5, all classes", "xlabel": "score threshold"}
    )
    ax.plot(thresholds, precision, color=PALETTE[1], label="precision")
    ax.plot(thresholds, recall, color=PALETTE[3], label="recall")
    ax.axvline(selected, color="0.4", linestyle="--", label=f"threshold {selected:.2f}")
    ax.set(xlim=(0, 1), ylim=(0, 1.02))
    ax.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    return figure


def plot_confusion_matrix(counts: np.ndarray, classes: Sequence[str]) -> Figure:
    """Plot the (C + 1, C + 1) `counts` by true and predicted class, for C `classes` and then the background."""
    most_frequent = np.argsort(-(counts.sum(axis=0) + counts.sum(axis=1))[:-1], kind="stable")[:MAX_NAMED_CLASSES]
    shown = [*sorted(most_frequent), len(classes)]
    counts, side = counts[np.ix_(shown, shown)], 3.5 + 0.35 * len(shown)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure = Figure((side, side), layout="constrained")
    ax = figure.subplots(
        subplot_kw={"title": "Boxes by true and predicted class", "xlabel": "predicted", "ylabel": "true"}
    )
    ax.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts).tolist():
        color = "white" if fractions[row, column] > 0.5 else "black"
        ax.text(column, row, str(counts[row, column]), ha="center", va="center", color=color)
    names = [name[:MAX_NAME_LENGTH] for name in (*classes, "(background)")]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(range(len(shown)), [resolve_text(names[index], index)[0] for index in shown], parse_math=False)
        for text, index in zip(axis.get_ticklabels(), shown):
            _set_class_name(text, names[index], index)
    ax.tick_params("x", rotation=90)
    return figure


def plot_box_sizes(boxes: np.ndarray, anchors: Sequence[np.ndarray], strides: Sequence[float]) -> Figure:
    """Plot the (N, 2) widths and heights of `boxes` and of the `anchors` at each of the `strides`, in pixels."""
    figure = Figure((7, 5), layout="constrained")
    ax = figure.subplots(subplot_kw={"xlabel": "width (input pixels)", "ylabel": "height (input pixels)"})
    widths, heights = boxes[:: len(boxes) // 5000 + 1].T
    ax.scatter(widths, heights, s=8, color="0.5", alpha=0.35, linewidths=0, label="training boxes")
    for sides, stride, color in zip(anchors, strides, PALETTE * 2):
        label = f"anchors, stride {stride:.0f}"
        ax.scatter(sides[:, 0], sides[:, 1], s=90, marker="X", color=color, edgecolors="white", label=label)
    ax.set_xscale("log", base=2)
    ax.set_yscale("log", base=2)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}")
    ax.grid(alpha=0.3)
    ax.legend(loc="upper left")
    return figure


def _set_class_name(text: Text, name: str, index: int, suffix: str = "") -> None:
    """Set `text` to the class `name` and `suffix`, never parsed as math, in a font that has its glyphs."""
    content, path = resolve_text(name[:MAX_NAME_LENGTH], index)
    text.set(text=content + suffix, parse_math=False, usetex=False, fontproperties=FontProperties(fname=path))

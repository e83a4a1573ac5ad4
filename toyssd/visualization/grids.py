"""Feature maps and boxes on Matplotlib axes, for the tutorial's figures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike


def draw_grid(height: int, width: int, ax: Axes | None = None) -> Axes:
    """Draw an empty feature map of `height` by `width` cells on `ax`, with y downwards, and return the axes."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.gca()
    ax.hlines(range(height + 1), 0, width, "0.85", linewidth=0.6, zorder=0)
    ax.vlines(range(width + 1), 0, height, "0.85", linewidth=0.6, zorder=0)
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal", xlabel="x (cells)", ylabel="y (cells)")
    return ax


def draw_box_outline(ax: Axes, box: ArrayLike, color: str, **style: Any) -> None:
    """Draw the xyxy `box` on `ax` in `color`. `style` has further properties of Matplotlib's `Rectangle`."""
    x1, y1, x2, y2 = np.asarray(box)
    ax.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, **{"fill": False, "color": color, "linewidth": 1.8, **style}))

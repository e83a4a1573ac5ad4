"""A real photograph with boxes: scikit-image's Greek coins, from the Brooklyn Museum, of no known copyright."""

import numpy as np
from scipy import ndimage
from skimage import data, filters, measure, segmentation


def load_coins():
    """Return the RGB image and (24, 4) normalized xyxy boxes. The boxes are model-labelled, by watershed."""
    gray = data.coins()
    seeds = np.select([gray < 30, gray > 150], [1, 2], 0)
    is_coin = ndimage.binary_fill_holes(segmentation.watershed(filters.sobel(gray), seeds) == 2)
    regions = [region for region in measure.regionprops(measure.label(is_coin)) if region.area > 300]
    boxes = np.array([region.bbox for region in regions])[:, [1, 0, 3, 2]]
    return np.dstack([gray] * 3), boxes / np.tile(gray.shape[::-1], 2)

"""Image digests, thumbnails, and near-duplicate clustering."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from toyssd._runtime import cv2
from toyssd.utils.image_decoding import decode_image

DECODED_SIDE = 32  # the minimum side at which an image is decoded for its digest
THUMBNAIL_SIDE = 16
NEAR_DUPLICATE_CORRELATION = 0.97  # the minimum correlation between the thumbnails of near-duplicates
LEAF_SIZE, TREE_COUNT = 256, 10


def compute_pixel_digest(image: np.ndarray) -> str:
    """Return a hash of the pixels of `image`."""
    return hashlib.sha256(image.data).hexdigest()[:20]


def compute_image_digest(source: Path | bytes) -> str:
    """Return the `Sample.digest` of the encoded image `source`."""
    return compute_pixel_digest(decode_image(source, DECODED_SIDE).pixels)


def compute_thumbnail(image: np.ndarray) -> np.ndarray:
    """Return (256,) grey values of the RGB `image`, which resizing and recompression hardly change."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA).ravel()


def compute_boxes_digest(boxes: np.ndarray) -> str:
    """Return an order-independent hash of (N, 4) normalized `boxes` quantized to 1/64, or an empty string if N is 0."""
    rounded = np.sort((boxes * 64 + 0.3183).astype(np.uint8), axis=0)  # the offset keeps round values off bin edges
    return hashlib.sha256(rounded.tobytes()).hexdigest()[:12] if len(boxes) else ""


def normalize_thumbnails(thumbnails: Sequence[np.ndarray | None]) -> np.ndarray:
    """Return (N, 256) unit vectors whose dot products are the correlations between `thumbnails`."""
    vectors = np.array(thumbnails, np.float32).reshape(-1, THUMBNAIL_SIDE**2)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)


def cluster_near_duplicates(vectors: np.ndarray, cluster_ids: np.ndarray) -> np.ndarray:
    """Return (N,) `cluster_ids` with the clusters of near-duplicates merged. `vectors` are normalized thumbnails.

    Only the pairs within a leaf of a random projection tree are compared, so the cost is O(N log N). One tree
    separates a pair at the threshold with a probability of 8% for each level, and TREE_COUNT trees rarely all do.
    """
    depth = max(0, math.ceil(math.log2(len(vectors) / LEAF_SIZE)))
    rng = np.random.default_rng(0)
    for _ in range(TREE_COUNT if depth else 1):
        leaves, links = [np.arange(len(vectors))], [np.zeros((0, 2), int)]
        for projection in rng.standard_normal((depth, vectors.shape[1]), np.float32) @ vectors.T:
            orders = (leaf[np.argpartition(projection[leaf], len(leaf) // 2)] for leaf in leaves)
            leaves = [half for order in orders for half in (order[: len(order) // 2], order[len(order) // 2 :])]
        for leaf in leaves:
            block, ids = vectors[leaf], cluster_ids[leaf]
            is_similar = block @ block.T > NEAR_DUPLICATE_CORRELATION
            if np.count_nonzero(is_similar) > len(leaf):
                is_linked = is_similar & (ids[:, None] < ids)
                if depth:  # one link for each image bounds the memory, and the later trees add the others
                    is_linked &= np.arange(len(leaf))[:, None] == is_linked.argmax(axis=0)
                links.append(leaf[np.argwhere(is_linked)])
        cluster_ids = merge_clusters(cluster_ids, np.concatenate(links))
    return cluster_ids


def merge_clusters(cluster_ids: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return (N,) `cluster_ids` after merging the clusters of each index pair in (L, 2) `links`."""
    from scipy.sparse import coo_matrix, csgraph

    graph = coo_matrix((np.ones(len(links), bool), tuple(cluster_ids[links].T)), (len(cluster_ids),) * 2)
    return csgraph.connected_components(graph, directed=False)[1][cluster_ids]

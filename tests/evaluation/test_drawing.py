import numpy as np
from evaluation.builders import evaluate_image, make_detections, make_sample

from toyssd.evaluation.drawing import draw_errors, draw_ground_truth_and_detections

TOP_LEFT, BOTTOM_RIGHT, TOP_RIGHT = [128, 256, 384, 384], [640, 640, 896, 896], [640, 256, 896, 384]
WHITE, RED, GREEN, BLUE = [255, 255, 255], [230, 25, 75], [44, 160, 44], [31, 119, 244]


def get_edge_colors(image):
    """Return the color just below the three boxes above, in an image at a quarter of their scale."""
    return [image[y2 // 4, (x1 + x2) // 8].tolist() for x1, _, x2, y2 in (TOP_LEFT, BOTTOM_RIGHT, TOP_RIGHT)]


def test_ground_truth_is_drawn_beside_detections():
    sample = make_sample([TOP_LEFT, TOP_RIGHT], crowd=[False, True])
    grid = np.array(draw_ground_truth_and_detections([sample], [make_detections([BOTTOM_RIGHT], [0.9], 1)], 256))
    left, right = (half[3:, 3:] for half in np.hsplit(grid, 2))
    assert get_edge_colors(left) == [RED, WHITE, [112] * 3] and get_edge_colors(right) == [WHITE, BLUE, WHITE]


def test_errors_are_colored_by_outcome():
    sample, detections = make_sample([TOP_LEFT, TOP_RIGHT]), make_detections([TOP_LEFT, BOTTOM_RIGHT], [0.9, 0.8])
    result = evaluate_image(sample, detections)
    image = draw_errors(sample, detections, result.false_positives[0], result.false_negatives[0], 256)
    assert get_edge_colors(image) == [GREEN, RED, BLUE]

import numpy as np
import pytest

from toyssd.visualization.drawing import draw_batch, draw_boxes, resolve_text


def test_a_name_that_no_font_can_draw_becomes_its_index():
    assert resolve_text("\U0010fffd", 7) == ("#7", None) and resolve_text("café", 0)[0] == "café"


@pytest.mark.parametrize("top", [0, 0.1, 0.5])
@pytest.mark.parametrize("shift", [0, 0.01, 0.05])
def test_tags_of_overlapping_boxes_are_all_visible(top, shift):
    image, classes = np.zeros((200, 200, 3), np.uint8), ["cat", "dog", "cow"]
    boxes = np.array([0.1, top, 0.8, 0.8]) + shift * np.arange(3)[:, None]

    def count_text_pixels(class_ids):
        return (draw_boxes(image, boxes[class_ids], class_ids, classes, color="#000000") > 0).sum()

    assert count_text_pixels([0, 1, 2]) == sum(count_text_pixels([class_id]) for class_id in range(3)) > 0


def test_the_tag_of_the_first_box_stays_whole_in_a_crowd():
    image, boxes = np.zeros((200, 200, 3), np.uint8), np.array([[0.1, 0.5, 0.9, 0.9]] * 6)
    alone, crowded = (draw_boxes(image, boxes[:count], np.arange(count), list("abcdef")) for count in (1, 6))
    is_drawn = alone[:98].any(axis=2)
    assert is_drawn.sum() > 100 and np.array_equal(crowded[:98][is_drawn], alone[:98][is_drawn])


def test_a_batch_is_denormalized_and_shows_boxes_and_ignored_regions_but_no_padding():
    labels = np.array([[[1, 0.25, 0.25, 0.5, 0.5], [-2, 0.6, 0.6, 0.9, 0.9], [-1] * 5]])
    grid = draw_batch(np.ones((1, 3, 100, 100), np.float32), labels, ["a", "b"], (10, 20, 30), (2, 3, 4))
    image = np.array(grid)[3:103, 3:103]
    assert image[50, 40].tolist() == [31, 119, 244] and image[90, 75].tolist() == [112] * 3
    assert (image[:, :20] == [12, 23, 34]).all()

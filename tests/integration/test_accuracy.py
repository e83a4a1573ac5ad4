import numpy as np
import pytest
from helpers import SMALL_SETTINGS, generate_noise_image

import toyssd


@pytest.mark.slow
def test_default_recipe_learns_offline_on_crops(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    rng, items = np.random.default_rng(0), []
    for seed in range(40):
        image, rows = np.array(generate_noise_image(seed, (320, 240))) // 2, []
        for class_id, (x, y) in enumerate(rng.integers((0, 0), (120, 200), (2, 2)) + np.array([(0, 0), (160, 0)])):
            side = int(rng.integers(24, 40))
            image[y : y + side, x : x + side] = ((255, 40, 40), (40, 255, 255))[class_id]
            rows.append([x, y, x + side, y + side, ("red", "cyan")[class_id]])
        items.append((image, rows))
    detector = toyssd.fit(data=items, epochs=12)
    config = toyssd.load_config(detector.run / "config.yaml")
    assert config.weights == "coco" and config.size < config.scale and detector.history[-1]["map50"] > 0.9


@pytest.mark.slow
def test_classes_that_differ_by_a_180_degree_rotation_are_learned():
    rng, items = np.random.default_rng(0), []
    for number in range(60):
        image, (x, y) = np.full((64, 64, 3), 200, np.uint8), rng.integers(4, 28, 2)
        wedge = np.tri(32, dtype=bool)
        image[y : y + 32, x : x + 32][wedge[::-1, ::-1] if number % 2 else wedge] = rng.integers(90, size=3)
        items.append((image, [[x, y, x + 32, y + 32, ("up", "down")[number % 2]]]))
    assert toyssd.fit("scratch", items, epochs=40, augment={"flip": "all"}, **SMALL_SETTINGS).history[-1]["map50"] > 0.9

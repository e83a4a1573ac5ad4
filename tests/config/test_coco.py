import toyssd
from toyssd.config.coco import COCO_COMPATIBLE_VALUES, COCO_MODEL_FILE
from toyssd.storage.model import Model


def test_bundled_detector_is_small_and_has_no_record_of_images():
    model = Model.load("coco")
    assert COCO_MODEL_FILE.stat().st_size <= 8e6 and model.split_manifest_json == b""
    assert len(model.info.classes) == 80 and model.info.classes[:3] == ["person", "bicycle", "car"]


def test_bundled_detector_has_the_network_of_its_recipe():
    recipe, network = toyssd.load_config("coco"), Model.load("coco").network
    for key, values in COCO_COMPATIBLE_VALUES.items():
        assert getattr(recipe, key) in values and recipe.model_dump(mode="json")[key] == network[key]

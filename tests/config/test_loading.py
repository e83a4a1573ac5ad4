import pytest
from helpers import write_file

import toyssd


def test_load_config_accepts_hand_typed_yaml(tmp_path):
    text = "\ufeffbase: tutorial\r\nlr: 1e-3  # lower\r\ntime_limit: '60'\r\naugment.flip: Yes\r\n"
    text += "data:\r\n  path: my data\r\n  classes: [no, 007]\r\n"
    config = toyssd.load_config(write_file(tmp_path / "c.yaml", text))
    assert (config.lr, config.epochs, config.time_limit, config.batch_size, config.augment.flip) == (
        0.001,
        None,
        60,
        32,
        True,
    )
    assert (config.data.path, config.data.classes, config.augment.crop) == (
        tmp_path / "my data",
        ["no", "007"],
        "slight",
    )
    assert toyssd.load_config(write_file(tmp_path / "again.yaml", config.to_yaml())) == config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "Did you mean `epochs`"),
        ("augment: {flips: no}", "augment: unknown key `flips`. Did you mean `flip`"),
        ("backbone: resnet-18", "Did you mean `resnet18`"),
        ("lr: fast", "lr: .*number"),
        ("lr: nan", "finite"),
        ("lr: 1\nlr: 2", "`lr` is given twice"),
        ("lr:1", "space after the colon"),
        ("epochs: 3\ntime_limit: 5", "not both"),
        ("base: c.yaml", "its own base"),
        ("lr: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_load_config_names_the_invalid_setting(tmp_path, text, message):
    with pytest.raises(toyssd.InputError, match=message):
        toyssd.load_config(write_file(tmp_path / "c.yaml", text))


def test_tutorial_config_matches_the_course_recipe():
    c = toyssd.load_config("tutorial")
    assert (c.batch_size, c.lr, c.momentum, c.weight_decay, c.epochs, c.mean, c.size) == (
        32,
        0.1,
        0,
        5e-4,
        30,
        (123, 117, 104),
        256,
    )


def test_load_config_keeps_attributes_set_on_a_config():
    config = toyssd.load_config()
    config.augment.flip = False
    assert not toyssd.load_config(config, lr=1).augment.flip

import re

import pytest
from helpers import ROOT

import toyssd
from toyssd.utils.settings import Settings


def list_keys(model, prefix=""):
    for name, field in model.model_fields.items():
        inner = [
            kind
            for kind in (field.annotation, *getattr(field.annotation, "__args__", ()))
            if isinstance(kind, type) and issubclass(kind, Settings)
        ]
        yield from (
            list_keys(inner[0], f"{prefix}{name}.")
            if inner and name not in ("train", "val", "test")
            else [prefix + name]
        )


def test_manual_lists_every_key_with_its_default():
    rows = dict(
        re.findall(r"^\| `([\w.]+)` \| `([^`]*)` \|", (ROOT / "docs/configuration.md").read_text(), re.MULTILINE)
    )
    assert set(rows) == set(list_keys(toyssd.Config))
    from toyssd.config.loading import parse_assignments

    documented = toyssd.load_config({}, **parse_assignments(f"{key}={value}" for key, value in rows.items()))
    assert documented == toyssd.load_config({"data": {"generated": {}}})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "coco"),
        ({"backbone": "mobilenetv4", "size": 320}, "coco"),
        ({"backbone": "resnet18"}, "imagenet"),
        ({"neck": 96}, "imagenet"),
        ({"loss": "mining"}, "imagenet"),
        ({"backbone": "plain"}, "random"),
    ],
)
def test_default_weights_follow_the_network(settings, expected):
    assert toyssd.load_config(**settings).weights == expected


def test_explicit_coco_weights_for_another_network_are_rejected():
    with pytest.raises(toyssd.InputError, match="COCO weights do not fit backbone=resnet18"):
        toyssd.load_config(weights="coco", backbone="resnet18")

import inspect
import re

from helpers import ROOT

import toyssd


def test_every_public_method_is_documented():
    manual = (ROOT / "docs/api.md").read_text()
    for cls in (toyssd.Detector, toyssd.Detections, toyssd.Evaluation, toyssd.Comparison, toyssd.Review):
        names = [name for name in dir(cls) if not name.startswith("_")]
        assert [name for name in names if not re.search(rf"`\.?{name}[`(]", manual)] == []


def test_every_public_name_exists_and_is_documented():
    documented_names = set(re.findall(r"`(\w+)[`(]", (ROOT / "docs/api.md").read_text()))
    assert [name for name in toyssd.__all__ if name not in documented_names or not getattr(toyssd, name).__doc__] == []


def test_top_level_contains_only_the_tutorial_and_the_entry_points():
    tutorial = {"anchors", "heads", "blocks", "model", "targets", "losses", "boxes"}
    assert {path.stem for path in (ROOT / "toyssd").glob("[!_]*.py")} == {*tutorial, "train", "detector", "errors"}


def test_every_public_signature_can_be_inspected():
    """Editors and Jupyter evaluate the annotations, so none may name an import that only the type checker sees."""
    objects = [getattr(toyssd, name) for name in toyssd.__all__ if name != "gluoncv"]
    members = [member for item in objects if inspect.isclass(item) for member in vars(item).values()]
    functions = [item for item in objects + members if inspect.isfunction(item)]
    assert len([inspect.signature(function) for function in functions]) > 100

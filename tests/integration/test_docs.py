"""The manual's code and the notebooks run."""

import os
import re
import shlex
import shutil
from pathlib import Path

import nbformat
import pytest
from helpers import ROOT, run_cli, write_file, write_video
from nbclient import NotebookClient
from PIL import Image

import toyssd

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page):
    return re.findall(r"```(python|sh|yaml)\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if extract_code_blocks(page)], ids=lambda page: page.name)
def test_manual_examples_run(page, run, shapes, mock_hub_cache, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(mock_hub_cache))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    shutil.copytree(shapes, "my-data")
    shutil.copy(next(shapes.glob("images/val/*")), "photo.jpg")
    Path("new-photos").mkdir()
    for index, sample in enumerate(toyssd.generate(3, size=96, seed=9).train):
        Image.fromarray(sample.read()).save(f"new-photos/{index}.jpg")
    if page.name != "README.md":  # the README's example creates this run
        shutil.copytree(run, "runs/my-data")
        write_video("clip.mp4", [toyssd.generate(2, size=96).train[0].read()] * 3)
    for language, code in extract_code_blocks(page):
        if language == "python":
            exec(code, {})
        elif language == "yaml":
            assert toyssd.load_dataset(
                **toyssd.load_config(write_file(Path("example.yaml"), code)).data.model_dump()
            ).train
        for line in re.findall(r"(?:toyssd |toyssd\.)(\w+ [^#\n]*)", code) if language == "sh" else ():
            name, *arguments = shlex.split(line)
            if name == "train" and not {"--resume", "--epochs"} & set(arguments):
                arguments += ["--time-limit", "1"]
            run_cli(name, *arguments)


def test_relative_links_resolve():
    for page in [*PAGES, ROOT / "notebooks/README.md"]:
        targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
        assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs_with_its_exercise_answers(path):
    notebook = nbformat.read(path, 4)
    answers = re.findall(r"```python\n(.*?)```", notebook.cells[-1].source, re.DOTALL)
    assert len(answers) == 3
    notebook.cells += map(nbformat.v4.new_code_cell, answers)
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": path.parent}})
    client.execute(env=os.environ | {"TOYSSD_SHORT": "1"})
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any(mime_type.startswith("image/") for output in outputs for mime_type in output.get("data", ()))

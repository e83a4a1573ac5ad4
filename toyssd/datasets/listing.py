"""Listing of a user's directory, without the outputs that toyssd wrote into it."""

import os
from pathlib import Path
from typing import NamedTuple

from toyssd.errors import InputError
from toyssd.utils.image_decoding import IMAGE_SUFFIXES
from toyssd.utils.output_manifest import MANIFEST_FILE, OutputKind, OutputManifest

CONTENT_SUFFIXES = (*IMAGE_SUFFIXES, ".rec")  # the files that contain images
ULTRALYTICS_TASKS = ("detect", "segment", "pose", "obb")  # it saves predictions under runs/TASK


class Listing(NamedTuple):
    """The result of `list_files`."""

    file_paths: list[str]
    directories: list[Path]  # all that were searched
    outputs: dict[Path, str]  # the `OutputKind` of toyssd's files, whether listed or not

    @property
    def files(self) -> list[Path]:
        """`file_paths` as Path objects, which are slower to create and to compare."""
        return list(map(Path, self.file_paths))


def list_files(root: Path, content_suffixes: tuple[str, ...] = CONTENT_SUFFIXES) -> Listing:
    """Return the files under `root` in sorted order, without hidden files.

    Outputs of toyssd are excluded too, unless no other file has one of `content_suffixes`.
    """
    if not root.exists():
        raise InputError(f"{root} does not exist")
    files, outputs, visited = [str(root)] if root.is_file() else [], dict[Path, str](), dict[str, Path]()
    for parent in root.absolute().parents:  # `root` may be a subdirectory of an output directory
        outputs |= _find_outputs(parent, root, with_copies=False)
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        real_path, path = os.path.realpath(directory), Path(directory)
        if real_path in visited or (visited and _is_output_directory(path, names)):
            subdirectories.clear()
            continue
        if MANIFEST_FILE in names:
            outputs |= _find_outputs(path, path, with_copies=bool(visited))
        visited[real_path] = path
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith(".") and name != "__MACOSX")
        prefix = os.path.join(directory, "")
        files += [prefix + name for name in sorted(names) if not name.startswith((".", "~$"))]
    originals = [file for file in files if Path(file) not in outputs] if outputs else files
    has_content = any(file.lower().endswith(content_suffixes) for file in originals)
    return Listing(originals if has_content else files, list(visited.values()), outputs)


def _find_outputs(directory: Path, subtree: Path, with_copies: bool) -> dict[Path, str]:
    """Return the unchanged outputs under `subtree` in the manifest of `directory`, converted ones if `with_copies`."""
    manifest, prefix = OutputManifest(directory), subtree.absolute().relative_to(directory.absolute())
    names = [name for name, kinds in manifest.versions.items() if with_copies or {*kinds.values()} != {OutputKind.COPY}]
    names = [name for name in names if Path(name).is_relative_to(prefix)]
    kinds = {subtree / Path(name).relative_to(prefix): manifest.get_kind(name) for name in names}
    return {file: kind for file, kind in kinds.items() if kind and (with_copies or kind != OutputKind.COPY)}


def _is_output_directory(directory: Path, names: list[str]) -> bool:
    """Return whether `directory`, with the files `names`, holds Ultralytics' results or an empty format 1 manifest."""
    if directory.parent.name == "runs" and directory.name in ULTRALYTICS_TASKS:
        return True
    return MANIFEST_FILE in names and not (directory / MANIFEST_FILE).stat().st_size

"""Parsing of the split that a directory name or file name declares."""

import re
from collections.abc import Iterable
from pathlib import Path

SPLIT_ALIASES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
    "trainval": "trainval",
}
# Words that occur in the paths of any dataset, and do not identify one.
GENERIC_WORD_PATTERN = re.compile(
    r"(data)?sets?|data|splits?|dev|(jpeg)?images?|imgs?|labels?|ann(ot(ation)?s?|os?|s)?|instances|bbox(es)?|boxes"
    r"|background|obj|list|gt|coco|voc|yolo|xmls?|json|csv|v"
)


def split_words(name: str) -> list[str]:
    """Return the words of `name`, in lower case and without digits.

    >>> split_words("myTrain_set2")
    ['my', 'train', 'set']
    """
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_A-Za-z]+", name)]


def parse_split_name(name: str, siblings: Iterable[str] = ()) -> str | None:
    """Return the split that `name` declares.

    If `name` also has non-generic words, one of `siblings` must declare another.

    >>> parse_split_name("instances_val2017"), parse_split_name("test_tube"), parse_split_name("a_val", ["a_train"])
    ('val', None, 'val')
    """
    split = _find_split_word(name)
    if split is None or is_generic_name(name):
        return split
    return split if any(_find_split_word(sibling) not in (None, split) for sibling in siblings) else None


def is_generic_name(name: str) -> bool:
    """Return whether `name` consists of split aliases and generic words only."""
    return all(word in SPLIT_ALIASES or GENERIC_WORD_PATTERN.fullmatch(word) for word in split_words(name))


def get_dataset_key(directory: Path) -> list[str]:
    """Return the components of `directory` that identify a dataset, without generic ones such as `labels`."""
    return [part for part in directory.parts if not (is_generic_name(part) and re.search("[a-zA-Z]{2}", part))]


def _find_split_word(name: str) -> str | None:
    splits = {SPLIT_ALIASES[word] for word in split_words(name) if word in SPLIT_ALIASES}
    return splits.pop() if len(splits) == 1 else None

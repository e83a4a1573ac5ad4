from pathlib import Path

import pytest
from helpers import format_voc_xml, write_file
from labelling.photos import CLASSES, get_box, write_photo


@pytest.fixture
def half_labelled():
    """Images 0 to 9 are labelled. Of 10 to 19, the last two have no objects."""
    for index in range(20):
        write_photo(Path(f"half/{index}.png"), index, *[get_box(index)] * (index < 18))
    for index in range(10):
        write_file(Path(f"half/{index}.xml"), format_voc_xml((CLASSES[index % 3], *get_box(index)[:4])))
    return Path("half")

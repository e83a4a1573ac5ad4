from helpers import format_voc_xml, save_image, write_file

import toyssd
from toyssd.config.input_geometry import InputGeometry
from toyssd.training.data.image_cache import ImageCache


def test_cache_stays_within_its_budget_and_keeps_the_pixels(tmp_path):
    for number in range(6):
        (
            save_image(tmp_path / f"{number}.jpg", number, (800, 600)),
            write_file(tmp_path / f"{number}.xml", format_voc_xml(("cat", 9, 9, 99, 99))),
        )
    samples, cache = toyssd.load_dataset(tmp_path).samples, ImageCache(InputGeometry(64), 0.04)
    first = [cache.get_image(sample) for sample in samples]
    for sample in samples:
        sample.source.unlink()
    assert all((cache.get_image(sample) == image).all() for sample, image in zip(samples, first))
    assert 0 < sum(image.nbytes for image in cache.in_memory.values()) <= 0.04 * 2**20

"""The whole pipeline on real datasets."""

import toyssd


def test_real_datasets_have_published_splits(samples):
    sizes = {"bccd": [205, 87, 72], "raccoon": [160, 40], "cards": [296, 67], "aquarium": [448, 127, 63]}
    datasets = {name: toyssd.load_dataset(samples / "data" / name) for name in sizes}
    assert {name: [len(split) for split in dataset.splits.values()] for name, dataset in datasets.items()} == sizes

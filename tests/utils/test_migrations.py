from toyssd.utils.migrations import migrate_metadata


def test_class_names_of_a_format_2_checkpoint_are_composed_as_datasets_compose_them():
    metadata = {"data": {"classes": ["cafe\u0301", "cat"], "training images": 3}}
    assert migrate_metadata(metadata, 2) == {"data": {"classes": ["caf\u00e9", "cat"], "training images": 3}}

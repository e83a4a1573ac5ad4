"""The limitations of a score, which are printed wherever the score is."""

MIN_IMAGE_COUNT = 20  # below this, sampling noise dominates mAP


def get_score_caveats(image_count: int, trained_count: int = 0, test_validates: bool = False) -> list[str]:
    """Return one line per limitation of a score on `image_count` images, of which `trained_count` trained the model.

    `test_validates` is true if the dataset's test split was used for validation.
    """
    lines = []
    if trained_count:
        images = "the training image" if image_count == 1 else f"{trained_count} training images"
        lines.append(f"This scores {images}, so it overstates the accuracy on new images")
    if image_count < MIN_IMAGE_COUNT:
        lines.append(f"A score from only {image_count} image{'s' * (image_count != 1)} is mostly chance")
    if test_validates:
        lines.append("The test split served as validation, so this is not a test score")
    return lines

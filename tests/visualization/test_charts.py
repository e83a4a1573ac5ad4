from toyssd.visualization.charts import plot_training_curves


def test_training_curves_do_not_connect_scores_on_different_images():
    losses = {"class_loss": 1, "box_loss": 1}
    rows = [
        {"epoch": epoch, "map50": 0.5, "map50_95": 0.2, "val_images": 8 if epoch < 3 else 90} for epoch in (1, 2, 3)
    ]
    loss_axes, score_axes = plot_training_curves([row | losses for row in rows]).axes
    assert [len(line.get_xdata()) for line in loss_axes.lines] == [3, 3]
    assert [(line.get_label(), len(line.get_xdata())) for line in score_axes.lines[:2]] == [
        ("mAP50, 8 images", 2),
        ("mAP50, 90 images", 1),
    ]


def test_training_curves_without_validation_raise_no_warning(recwarn):
    loss_axes, score_axes = plot_training_curves([{"epoch": 1, "class_loss": 1, "box_loss": 1}]).axes
    assert loss_axes.get_legend() and score_axes.get_legend() is None and not recwarn.list

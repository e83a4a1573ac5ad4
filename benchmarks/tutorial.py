"""Train the `tutorial` config to completion, and store its metrics and detections for notebook 6."""

import shutil

from ablation import RESULTS
from common import WORK_DIRECTORY

import toyssd
from toyssd.visualization.drawing import make_image_grid

if __name__ == "__main__":
    detector = toyssd.fit("tutorial", output=WORK_DIRECTORY / "tutorial", resume=True)
    print(result := detector.evaluate())
    RESULTS.mkdir(exist_ok=True)
    shutil.copyfile(detector.run / "metrics.csv", RESULTS / "tutorial.csv")
    annotated_images = [
        detector.predict(sample.read(), threshold=0.5, bgr=False).draw() for sample in result.samples[:8]
    ]
    make_image_grid(annotated_images).save(RESULTS / "tutorial.jpg", quality=85)

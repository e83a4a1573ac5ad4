"""The bundled COCO detector: its name, its file, and the settings of its network."""

from pathlib import Path

COCO_NAME = "coco"  # names the detector wherever a run is expected; the directory of that name is ./coco
COCO_MODEL_FILE = Path(__file__).parents[1] / "modeling" / "coco.safetensors"
COCO_NECK = [64, 96, 128]
COCO_MEAN, COCO_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)

# The values of each setting for which the network is that detector's, whole or without its last level.
COCO_COMPATIBLE_VALUES: dict[str, list[object]] = {
    "backbone": ["auto", "mobilenetv4", "mobilenetv4_stride16"],
    "neck": ["auto", COCO_NECK, COCO_NECK[:2]],
    "loss": ["aligned"],
    "mean": [COCO_MEAN],
    "std": [COCO_STD],
}

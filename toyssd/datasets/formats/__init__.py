"""One module for each annotation format. Each defines a `FORMAT`, which `FORMATS` lists by name."""

from toyssd.datasets.formats import coco, createml, csv, cvat, label_studio, labelme, recordio, voc, yolo

_MODULES = (voc, coco, yolo, cvat, labelme, label_studio, createml, csv, recordio)  # in order of precedence
FORMATS = {module.FORMAT.name: module.FORMAT for module in _MODULES}

"""The scores of a COCO detector on COCO's validation split and on Pascal VOC 2012 val, which it has not trained on."""

import argparse

from accuracy import score_model, score_samples
from common import get_dataset_path

import toyssd

VOC_TO_COCO = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", default="coco", help="a run directory (default: the bundled detector)")
    run = parser.parse_args().run
    print("COCO: {:.1f} / {:.1f}".format(*score_model(run, "coco")), flush=True)
    voc = toyssd.load_dataset(get_dataset_path("voc"), rename=VOC_TO_COCO, allow_faulty=True)
    scores = score_samples(toyssd.load(run), voc.val, voc.classes)
    print("VOC, {} images: {:.1f} / {:.1f}".format(len(voc.val), *scores))

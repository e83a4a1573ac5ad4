# The recipe of the bundled detector: pass COCO 2017 as --data. docs/coco.md is its model card.
backbone: mobilenetv4
neck: [64, 96, 128]
weights: imagenet
frozen: 1
anchors: default
scale: 352
size: 320
epochs: 30
batch_size: 32
lr: 2e-3
backbone_lr: 0.4
weight_decay: 0.02
augment: {zoom: 1.7, min_visibility: 0.25, flip: true, color: true, degrade: 0, mosaic: 0.4}
validation_interval: 0.05
checkpoint_seconds: 300

# The course's recipe, unchanged.
data:
  generated: {images: 1000, classes: 1, objects: 1}
backbone: toy
weights: random
size: 256
anchors: default
mean: [123, 117, 104]
std: [1, 1, 1]
epochs: 30
batch_size: 32
loss: tutorial
optimizer: sgd
lr: 0.1
momentum: 0
weight_decay: 5e-4
schedule: constant
average: false
nms_iou: 0.5
augment: {crop: slight, flip: false, color: false, degrade: 0, mosaic: 0}

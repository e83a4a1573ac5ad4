# The tutorial's ToySSD with a sound recipe, on generated images unless --data is given.
data:
  generated: {images: 1000, classes: 3, objects: 3}
backbone: toy
weights: random
size: 192
time_limit: 120
batch_size: 8
loss: mining
nms_iou: 0.45
augment: {zoom: 1.5, degrade: 0, mosaic: 0}

# The paper's model and recipe, sized for a GPU.
backbone: vgg16
neck: 0
size: 300
frozen: 1
anchors: default
epochs: 120
batch_size: 32
loss: mining
optimizer: sgd
lr: 1e-3
backbone_lr: 1
weight_decay: 5e-4
nms_iou: 0.45
augment: {crop: ssd, degrade: 0, mosaic: 0}

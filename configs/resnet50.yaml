# The upgrade that the tutorial proposes, sized for a GPU.
backbone: resnet50
neck: 128
frozen: 1
epochs: 60
batch_size: 16
loss: mining
lr: 1e-3
backbone_lr: 0.1
nms_iou: 0.45

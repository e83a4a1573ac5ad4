# A pretrained MobileNetV4 with a small FPN, at the objects' scale. Every key has its default.

"""The ONNX backend: graph construction, int8 quantization and the inference engine."""

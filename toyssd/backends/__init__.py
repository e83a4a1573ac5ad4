"""The runtimes that execute a model, MXNet and onnxruntime, and model export."""

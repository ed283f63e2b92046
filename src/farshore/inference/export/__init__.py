"""A run as one ONNX file, checked against PyTorch, with a script that shows how to use it."""

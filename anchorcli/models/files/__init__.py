"""Reading and running ONNX and TensorFlow Lite files, through their makers' libraries."""

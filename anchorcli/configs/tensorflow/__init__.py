"""The pipeline.config of the TensorFlow Object Detection API."""

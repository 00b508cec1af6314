"""The YAML files of YOLOv5, which YOLOv7, YOLOv9 and Ultralytics' later models share."""

"""From a head's raw outputs to detections."""

"""Writing a detector's anchors to a file."""

"""What a trained model finds, set beside what its anchors cover."""

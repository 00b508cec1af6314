"""What a training loader does to an image, and SSD's loss."""

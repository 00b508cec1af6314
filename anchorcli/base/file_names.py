"""What a file's name says about it."""

PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".ppm", ".pgm", ".jp2", ".avif", ".jfif", ".mpo"),
)


def is_picture(name: str) -> bool:
    """Whether `name` ends as a picture's does."""
    return name.rstrip().lower().endswith(PICTURE_SUFFIXES)

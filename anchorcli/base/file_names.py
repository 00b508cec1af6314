"""Superseded by `files`."""

from anchorcli.base.files import IMAGE_SUFFIXES, is_image

PICTURE_SUFFIXES, is_picture = IMAGE_SUFFIXES, is_image

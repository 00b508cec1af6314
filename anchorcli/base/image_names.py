"""Superseded by `files`."""

from anchorcli.base.files import image_ending

picture_ending = image_ending

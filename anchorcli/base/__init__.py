"""Errors, files, text, shapes and boxes, which every other folder uses."""

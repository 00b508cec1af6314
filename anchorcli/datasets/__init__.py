"""Datasets: finding their files, reading each format, and summarizing the boxes."""

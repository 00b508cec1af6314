"""Printing results and guarding output files."""

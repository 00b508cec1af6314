"""Fitting a detector's base anchors to a dataset."""

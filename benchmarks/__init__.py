"""Timings. A module's `run` yields comparisons with peers; its `report` prints other tables."""

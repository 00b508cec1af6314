"""Side-by-side timings. Each module's `run` yields its comparisons."""

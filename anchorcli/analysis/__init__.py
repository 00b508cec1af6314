"""How well a detector's anchors suit a dataset, and what would suit it better."""

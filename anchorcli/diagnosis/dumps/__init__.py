"""Reading, comparing and explaining anchors that a program has dumped."""

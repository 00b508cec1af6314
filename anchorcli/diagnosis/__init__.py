"""Finding out which anchors a model has, and what is wrong with them."""

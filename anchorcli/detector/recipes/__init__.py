"""The ways to make base anchors, one module per kind."""

"""A module per command, each holding one function of the same name."""

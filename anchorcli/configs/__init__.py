"""Framework config readers, a module per format."""

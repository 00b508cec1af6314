"""Other programs' files: datasets, framework configs, pictures and anchor files."""

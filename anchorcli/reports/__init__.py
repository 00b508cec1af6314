"""Results in words and tables, described once for the terminal, pipes, JSON and pages."""

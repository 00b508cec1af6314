"""Frameworks' own configs: a module per framework, with its reader and its paste lines."""

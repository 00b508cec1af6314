"""Parsers for the languages that configs are written in. None of them runs a config."""

"""Parsers for label file formats, one module each."""

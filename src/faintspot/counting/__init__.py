"""Counting the tracks of a finished run across lines and zones."""

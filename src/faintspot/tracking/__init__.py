"""Linking detections into tracks, and reporting and summarising them."""

"""The multi-frame detector."""

MOTION = "motion"
"""The method name of the multi-frame detector."""

"""The cells, patches, shrinkage operators and solver loop that the classical methods share."""

MAX_GREY_LEVEL = 255
"""The papers' constants assume 8-bit grey levels, so some methods scale the image by this."""

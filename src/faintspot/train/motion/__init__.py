"""Training the multi-frame detector."""

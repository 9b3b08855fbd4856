"""The baseline networks `acm` and `alcnet`, and their loss."""

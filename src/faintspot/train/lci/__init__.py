"""Training of `lci` and `lci-plus`, and the measurements behind the paper's tables."""

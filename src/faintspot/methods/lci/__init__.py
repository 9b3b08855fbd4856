"""The detector of the local convergence index paper, and its variant `lci-plus`."""

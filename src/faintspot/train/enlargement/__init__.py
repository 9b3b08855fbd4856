"""Training the network that estimates by how much a recorder has enlarged a frame."""

"""The multi-frame network of `motion`: its layers, batches and loss."""

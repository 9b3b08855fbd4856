"""The networks of `cascade`, and their loss."""

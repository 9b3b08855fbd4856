"""Many inputs, on many cores or machines, into one run directory."""

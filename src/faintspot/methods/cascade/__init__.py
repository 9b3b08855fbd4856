"""The default method: a scout network reads the whole frame, and a refiner a few patches."""

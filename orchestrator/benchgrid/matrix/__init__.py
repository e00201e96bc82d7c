"""Reads `matrix.yaml`, checks it, and expands it into cells."""

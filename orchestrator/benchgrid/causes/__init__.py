"""Finds the cause of a failure by experiment: `why` and `bisect`."""

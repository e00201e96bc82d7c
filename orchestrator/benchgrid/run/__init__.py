"""Runs tests: the request, the trial, the executor, the copy of the sources, and resuming."""

"""Hands a failure or an environment to someone else: `repro` and `capture`."""

"""Works on pytest's own objects.

`repro` copies this package into a reproducer, so it imports nothing else of the probe.
"""

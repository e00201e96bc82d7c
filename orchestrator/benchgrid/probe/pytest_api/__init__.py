"""Works on pytest's own objects.

`repro` copies this package into a reproducer, perhaps with nothing else of the probe.
"""

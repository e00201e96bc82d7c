"""A run as one file: `pack.py` takes out all that is private, and `unpack.py` all that a stranger could misuse."""

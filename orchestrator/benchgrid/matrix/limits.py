"""The limits on the size of a matrix.

Each is far above real use, and is checked before the work that it bounds.
"""

MAX_BYTES = 2**20
MAX_VALUES = 100_000
MAX_CHARACTERS = 4_000_000
MAX_DEPTH = 30
MAX_AXES = 50
MAX_CELLS = 10_000
MAX_RULES = 500
MAX_REQUIREMENTS = 20_000
MAX_NAME_BYTES = 200

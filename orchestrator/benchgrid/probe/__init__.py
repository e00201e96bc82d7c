"""The code that runs inside a cell: a supervisor, a pytest plugin, instruments and observation.

It is copied in at run time under another name, so it uses relative imports, and nothing but the standard
library and pytest. It runs on Python 3.8 and pytest 6.2.
"""

NAME_IN_CELL = "benchgrid_probe"

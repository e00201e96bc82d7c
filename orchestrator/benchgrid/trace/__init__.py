"""`trace`: finds the operation that makes a test fail in one cell and pass in another. `trace.py` has the steps."""

"""A whole run: what was asked for, what each cell is to do, when it gets its turn, and resuming."""

"""The first process in a cell: it starts the others, holds them to their limits, and reports to the host."""

"""Runs one trial: says exactly what to run, prepares its sandbox, checks its claims, and runs it."""

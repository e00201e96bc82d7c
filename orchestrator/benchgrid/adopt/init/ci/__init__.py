"""Finds the commands with which a repository's CI runs its tests, and what it installs for them."""

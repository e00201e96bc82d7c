"""Drafts a matrix: `init` from a repository, and `capture` from a bug report."""

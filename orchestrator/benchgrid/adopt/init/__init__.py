"""Drafts a matrix from what a repository already says. Its files are read as text, and never run."""

"""Searches and sampling, as pure functions over an oracle that makes runs."""

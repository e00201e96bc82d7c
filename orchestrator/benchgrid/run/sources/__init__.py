"""Decides which of the user's files a cell gets, and packs them."""

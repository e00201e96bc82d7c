"""The formats of `history`: the terminal, JSON and a page."""

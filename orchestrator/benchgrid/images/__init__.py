"""Turns cells into locked images: solves packages, aligns versions, and writes the generated folders."""

"""Renders a grid in each format: terminal, HTML, Markdown, JUnit and JSON."""

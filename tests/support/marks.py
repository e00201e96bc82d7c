"""Marks that several test files use."""

import pytest

slow_in_docker = pytest.mark.parametrize(
    "engine", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True
)
"""For a test whose case in Docker mostly waits for an image, or shows nothing new. `nox -s slow` runs that case."""

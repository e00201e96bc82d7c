"""Marks that several test files use."""

import pytest

slow_in_docker = pytest.mark.parametrize(
    "engine", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True
)
"""For a test whose case in Docker mostly waits for an image to be built. `nox -s slow` runs that case."""

import pytest

from benchgrid.settings import redact


@pytest.mark.parametrize(
    ("logged", "shown"),
    [
        ("GET https://me:hunter2@example.org/simple", "GET https://***@example.org/simple"),
        ("GET https://token123@example.org/simple", "GET https://***@example.org/simple"),
        ("git+ssh://git@example.org/lib.git@v1", "git+ssh://git@example.org/lib.git@v1"),
    ],
)
def test_credentials_are_taken_out_of_a_log(logged, shown):
    assert redact(logged) == shown

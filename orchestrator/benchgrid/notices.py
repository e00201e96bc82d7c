"""Tells the user about the work, from any depth of the code and from any thread."""

import contextlib
from collections.abc import Callable, Iterator

# Not a context variable, since a worker thread would not inherit it.
_receivers: list[Callable[[str], None]] = []


def notify(text: str) -> None:
    """Gives the user a line of progress or a warning. Outside a `sent_to` block, it is dropped."""
    if _receivers:
        _receivers[-1](text)


@contextlib.contextmanager
def sent_to(receiver: Callable[[str], None]) -> Iterator[None]:
    """Sends the whole process's notices to a function during the block."""
    _receivers.append(receiver)
    try:
        yield
    finally:
        _receivers.pop()

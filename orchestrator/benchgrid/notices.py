"""Tells the user about the work, from any depth of the code and from any thread."""

import contextlib
from collections.abc import Callable, Iterator

# Not a context variable, since a worker thread would not inherit it.
_receivers: list[Callable[[str], None]] = []
_receivers_of_steps: list[Callable[[str], None]] = []


def notify(text: str) -> None:
    """Gives the user a line of progress or a warning. Outside a `sent_to` block, it is dropped."""
    if _receivers:
        _receivers[-1](text)


def show_progress(text: str) -> None:
    """Tells the user of one step of an investigation. Outside a `steps_sent_to` block, it is a notice."""
    if _receivers_of_steps:
        _receivers_of_steps[-1](text)
    else:
        notify(f"  {text}")


@contextlib.contextmanager
def steps_sent_to(receiver: Callable[[str], None]) -> Iterator[None]:
    _receivers_of_steps.append(receiver)
    try:
        yield
    finally:
        _receivers_of_steps.pop()


@contextlib.contextmanager
def sent_to(receiver: Callable[[str], None]) -> Iterator[None]:
    """Sends the whole process's notices to a function during the block."""
    _receivers.append(receiver)
    try:
        yield
    finally:
        _receivers.pop()


def silenced() -> contextlib.AbstractContextManager[None]:
    """Drops the notices of a block, as of work that the user has not asked for by name."""
    return sent_to(lambda _: None)

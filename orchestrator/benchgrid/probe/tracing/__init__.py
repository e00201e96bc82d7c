"""Records the array operations of a test, and swaps their outputs. The instrument `trace` sets it up."""

from __future__ import annotations

from typing import Mapping, NamedTuple


class LibraryLayout(NamedTuple):
    """What a trace must know of a library's code. Files are given by the starts of their paths in site-packages."""

    hidden_files: tuple[str, ...] = ()
    """The files whose lines are left out of an operation's stack."""
    silent_files: tuple[str, ...] = ()
    """The files that compare or print arrays, whose own arithmetic is not recorded."""
    wrapper_files: tuple[str, ...] = ()
    """The files that only pass a call on to a framework."""
    testing_modules: tuple[str, ...] = ()
    """The modules whose functions are never recorded."""
    public_names: Mapping[str, str] = {}
    """The name under which users know each of its packages, where that differs."""

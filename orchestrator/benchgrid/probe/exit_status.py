"""Puts into words how a process ended."""

from __future__ import annotations

import signal


def describe_exit(status: int | None) -> str:
    """Describes an exit status, which is negative for a signal and None if it is not known."""
    if status is None:
        return "ended"
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
    except ValueError:
        return f"was killed by signal {-status}"

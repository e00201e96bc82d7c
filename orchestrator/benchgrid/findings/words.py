"""Puts counts and lists into words."""

from collections import Counter
from collections.abc import Sequence

from benchgrid.probe.protocol.execution import Outcome


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def abridged(names: Sequence[str], most: int = 3) -> str:
    """Lists the first few names, and says how many more there are."""
    listed = ", ".join(names[:most])
    if len(names) > most:
        return f"{listed} and {len(names) - most:,} more"
    return listed


def tally(counts: Counter[Outcome]) -> str:
    """Formats counts of outcomes, such as `2 failed, 10 passed`."""
    return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in Outcome if counts[outcome])

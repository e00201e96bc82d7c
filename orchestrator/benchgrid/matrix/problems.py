"""Collects what is wrong with a matrix, so that the user sees all of it at once."""

from dataclasses import dataclass, field
from pathlib import Path

from benchgrid.errors import UsageError

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

_MOST_SHOWN = 30
_MOST_COLLECTED = 200
_LONGEST_MESSAGE = 600


@dataclass
class Problems:
    """The errors and warnings found in one matrix file, and the line of each of its values."""

    file: Path
    lines: dict[Place, int] = field(default_factory=dict)
    items: dict[Place, Place] = field(default_factory=dict)
    """The place of each list item, by a place that names the item by its text or its only key."""
    errors: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faulty: set[Place] = field(default_factory=set)
    """The places that already have an error. Errors that only follow from those are not reported."""

    def line_of(self, place: Place) -> int:
        """Returns the line of a value, or else of the nearest entry around it.

        Steps that are not in the file are skipped, since a shorthand leaves some out.
        """
        reached: Place = ()
        for step in place:
            further = (*reached, step)
            if further in self.lines:
                reached = further
            elif further in self.items:
                reached = self.items[further]
        return self.lines.get(reached, 1)

    def has_error(self, place: Place) -> bool:
        """Checks whether there is an error at a place, or within it."""
        return any(faulty[: len(place)] == place for faulty in self.faulty)

    def error(self, place: Place | int, message: str) -> None:
        """Records an error at a place or a line. Raises UsageError once there are too many to go on."""
        if isinstance(place, int):
            line = place
        else:
            line = self.line_of(place)
            self.faulty.add(place)
        error = (line, _one_line(message))
        if error not in self.errors:
            self.errors.append(error)
        if len(self.errors) >= _MOST_COLLECTED:
            raise self._report()

    def warn(self, place: Place, message: str) -> None:
        self.warnings.append(f"{self.file}:{self.line_of(place)}: {_one_line(message)}")

    def fatal(self, place: Place | int, message: str) -> UsageError:
        """Records an error that stops the reading, and returns a UsageError with all the errors so far."""
        self.error(place, message)
        return self._report()

    def raise_errors(self) -> None:
        """Raises one UsageError that lists the errors, if there are any."""
        if self.errors:
            raise self._report()

    def _report(self) -> UsageError:
        count = len(self.errors)
        at_least = "at least " if count >= _MOST_COLLECTED else ""
        report = []
        if count > 1:
            report.append(f"the matrix has {at_least}{count} errors.")
        by_line = sorted(self.errors, key=lambda error: error[0])
        for line, message in by_line[:_MOST_SHOWN]:
            report.append(f"{self.file}:{line}: {message}")
        if count > _MOST_SHOWN:
            report.append(f"... and {at_least}{count - _MOST_SHOWN} more.")
        return UsageError("\n".join(report))


def _one_line(message: str) -> str:
    """Shortens a message and escapes its unprintable characters.

    Messages quote the file, whose keys and values may be huge or hold a terminal's escapes.
    """
    if len(message) > _LONGEST_MESSAGE:
        message = f"{message[: _LONGEST_MESSAGE // 2]} ... {message[-_LONGEST_MESSAGE // 2 :]}"
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in message)

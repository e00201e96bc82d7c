"""A journal: the file `events.jsonl`, to which events are appended as they happen."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from benchgrid.errors import UsageError
from benchgrid.probe.protocol.messages import Json, Message
from benchgrid.results.events import AttemptBegan, CellError, JournalEvent, parse_journal_event

FILE = "events.jsonl"
DAMAGED_LINE = f"of {FILE} is damaged"
"""The words in a cell's reason which say that a line of its journal was lost."""
_BATCH_BYTES = 2**16


class Journal:
    """Appends events, each with one write, so that a kill can tear only the last line."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file = (folder / FILE).open("a+b", buffering=0)
        size = self._file.tell()
        self._is_torn = bool(size) and os.pread(self._file.fileno(), 1, size - 1) != b"\n"

    def write(self, event: Message) -> None:
        line = json.dumps(event.to_json(), separators=(",", ":")).encode() + b"\n"
        if self._is_torn:
            line = b"\n" + line
        self._is_torn = True  # It stays so if the write fails halfway.
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            error.filename = self._file.name  # The error of a full disk names no file.
            raise
        self._is_torn = False

    def close(self) -> None:
        self._file.close()


def append(folder: Path, *events: Message) -> None:
    with contextlib.closing(Journal(folder)) as journal:
        for event in events:
            journal.write(event)


@contextlib.contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    """Raises UsageError in place of the errors of a journal that is unreadable, or has malformed events."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read {folder / FILE} ({error.strerror}).") from error
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"{folder / FILE} is damaged. Copy it again, or remove it.") from error


def all_events(folder: Path) -> Iterator[JournalEvent]:
    """Yields a cell's events. It skips those of an unknown kind, which a later release may have added."""
    for fields in read_objects(folder):
        event = parse_journal_event(fields)
        if event:
            yield event
        elif not isinstance(fields["event"], str):
            raise TypeError("the kind of an event must be text")


def current_events(folder: Path) -> list[JournalEvent]:
    """Returns a cell's events since its trials last changed."""
    events: list[JournalEvent] = []
    fingerprint = None
    with reporting_damage(folder):
        for event in all_events(folder):
            if isinstance(event, AttemptBegan) and event.fingerprint != fingerprint:
                events, fingerprint = [], event.fingerprint
            events.append(event)
    return events


def read_objects(folder: Path) -> Iterator[Json]:
    """Yields each event as JSON, and an error in place of a damaged line.

    A kill tears only the last line of an attempt. A bad line elsewhere may have held a failure.
    """
    lines = itertools.chain.from_iterable(_parse_in_batches(folder / FILE))
    bad_line = 0
    for number, fields in enumerate(lines, 1):
        if fields is None:
            bad_line = bad_line or number
        elif fields:
            if bad_line and fields["event"] != AttemptBegan.KIND:
                reason = f"line {bad_line} {DAMAGED_LINE}. Copy it again, or run the cell again."
                yield CellError(reason).to_json()
            bad_line = 0
            yield fields


def _parse_in_batches(path: Path) -> Iterator[list[Json | None]]:
    """Parses many lines at once, which is faster as long as they fit the processor's cache."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        while lines := file.readlines(_BATCH_BYTES):
            try:
                events = json.loads(b"[%b]" % b",".join(lines))
            except ValueError:
                events = []
            if len(events) == len(lines) and all(map(_is_event, events)):
                yield events
            else:
                yield [_parse_line(line) for line in lines]


def _parse_line(line: bytes) -> Json | None:
    """Parses one line. Returns an empty object for a blank line, and None for a bad one."""
    if line.isspace():
        return {}
    try:
        event: Json = json.loads(line)
    except ValueError:
        return None
    if not _is_event(event):
        return None
    return event


def _is_event(value: object) -> bool:
    return type(value) is dict and "event" in value

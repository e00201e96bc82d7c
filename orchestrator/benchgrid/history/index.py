"""Loads the records of past runs through the index, a cache in SQLite that can be deleted or shared."""

import contextlib
import json
import math
import sqlite3
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from benchgrid.files import write_atomically
from benchgrid.history.catalog import Catalog, stamp_of
from benchgrid.history.records import RunRecord, TestNumbers, condense_run
from benchgrid.notices import notify
from benchgrid.results.merge import collector_paused

_NOTABLE_BYTES = 2**26
"""Reading this much takes a few seconds."""


@dataclass(frozen=True, eq=False)
class PastRun:
    id: str
    name: str
    created: datetime
    record: RunRecord


@dataclass(frozen=True)
class History:
    runs: Sequence[PastRun]
    """The oldest comes first."""
    numbers: TestNumbers
    damage: Sequence[str] = ()
    """A sentence on each folder that was skipped."""
    unread: int = 0
    """How many older runs were left out, because reading them would have taken too long."""


def load_history(
    catalog: Catalog,
    *,
    most_bytes: float = math.inf,
) -> History:
    """Loads the runs, from the newest back. It stops before it has read more than `most_bytes` of journals."""

    def load(index: "Index") -> History:
        index.keep_only(catalog.all_ids)
        loaded, bytes_read = [], 0
        for run in reversed(catalog.runs):
            # The stamp is taken first, so that a run which is still being written is read again next time.
            files = run.files()
            if not (record := index.get(stamp := stamp_of(files))):
                size = sum(file.size for file in files)
                if bytes_read + size > most_bytes:
                    break
                if bytes_read < _NOTABLE_BYTES <= bytes_read + size:
                    notify("Reading the runs that are not in the index yet.")
                bytes_read += size
                record = condense_run(run, index.number_tests)
                index.put(run.id, stamp, record)
            loaded.append(PastRun(run.id, run.name, run.created, record))
        loaded.reverse()
        damage = [*catalog.damage, *(sentence for run in loaded for sentence in run.record.damage)]
        readable = [run for run in loaded if run.record.is_readable]
        return History(readable, index.numbers(), damage, len(catalog.runs) - len(loaded))

    if not catalog.runs:
        return History([], TestNumbers(), catalog.damage)
    with collector_paused():
        return with_index(catalog.results, load)


FOLDER = ".history"
FILE = "index.sqlite3"
_LAYOUT = 2
"""Raise it whenever a record's fields or their meanings change."""
_TABLES = (
    "CREATE TABLE runs (stamp TEXT PRIMARY KEY, id TEXT NOT NULL, record BLOB NOT NULL)",
    # Each row adds ids to those of the rows before it. None is ever changed, so a number keeps its meaning.
    "CREATE TABLE tests (batch INTEGER PRIMARY KEY AUTOINCREMENT, ids BLOB NOT NULL)",
)
_SECONDS_TO_WAIT = 2

T = TypeVar("T")


class _CorruptError(Exception):
    """The index is from another version, or holds what was never written to it."""


class Index:
    """Records by the stamp of their run's files. Both tables hold compressed JSON, which has a checksum."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._numbers, self._last_batch = TestNumbers(), 0
        if not self._layout():
            with self._writing():
                if not self._layout():
                    for statement in (*_TABLES, f"PRAGMA user_version = {_LAYOUT}"):
                        connection.execute(statement)
        if self._layout() != _LAYOUT:
            raise _CorruptError

    def get(self, stamp: str) -> RunRecord | None:
        row = self._connection.execute("SELECT record FROM runs WHERE stamp = ?", [stamp]).fetchone()
        with _checking():
            return RunRecord.from_json(zlib.decompress(row[0])) if row else None

    def put(self, id: str, stamp: str, record: RunRecord) -> None:
        """Stores a run's record, in place of any that was made before its files changed."""
        packed = zlib.compress(record.to_json().encode(), 1)
        with self._writing():
            self._connection.execute("DELETE FROM runs WHERE id = ?", [ascii(id)])
            self._connection.execute(
                "INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", [stamp, ascii(id), packed]
            )

    def keep_only(self, ids: Collection[str]) -> None:
        """Drops the records of the runs that have been deleted."""
        known = {id for (id,) in self._connection.execute("SELECT id FROM runs")}
        if gone := known - set(map(ascii, ids)):
            with self._writing():
                self._connection.executemany("DELETE FROM runs WHERE id = ?", [[id] for id in gone])

    def numbers(self) -> TestNumbers:
        """Returns the numbers of all the tests in the records so far, whichever process wrote them."""
        (written,) = self._connection.execute("SELECT total(seq) FROM sqlite_sequence").fetchone()
        query = "SELECT batch, ids FROM tests WHERE batch > ? ORDER BY batch"
        for batch, ids in self._connection.execute(query, [self._last_batch]).fetchall():
            if batch != self._last_batch + 1:
                raise _CorruptError
            with _checking():
                self._numbers.add(json.loads(zlib.decompress(ids)))
            self._last_batch = batch
        if self._last_batch < written:
            raise _CorruptError
        return self._numbers

    def number_tests(self, ids: Mapping[str, Sequence[str]]) -> TestNumbers:
        """Gives a number to each of some tests that has none, and returns all the numbers."""
        if self.numbers().unknown(ids):
            with self._writing():
                packed = zlib.compress(json.dumps(self.numbers().unknown(ids)).encode(), 1)
                self._connection.execute("INSERT INTO tests (ids) VALUES (?)", [packed])
        return self.numbers()

    def _layout(self) -> int:
        return int(self._connection.execute("PRAGMA user_version").fetchone()[0])

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield


def with_index(results: Path, work: Callable[[Index], T]) -> T:
    """Does some work with the index of a results folder.

    If the index turns out to be corrupt, the work starts again with a new one. If it cannot be written, or
    another process does not let go of it, the work starts again with one in memory.
    """
    try:
        return _on_disk(results / FOLDER, work)
    except (OSError, sqlite3.Error, _CorruptError) as error:
        notify(f"The index in {results / FOLDER} cannot be used, so the runs are read anew: {error}")
        return _connected(":memory:", work)


def _on_disk(folder: Path, work: Callable[[Index], T]) -> T:
    folder.mkdir(exist_ok=True)
    # Keeps the index out of git, and so out of the sources of later runs.
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", "*\n")
    try:
        return _connected(folder / FILE, work)
    except (sqlite3.Error, _CorruptError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_READONLY")):
            raise
    for file in folder.glob(f"{FILE}*"):
        file.unlink(missing_ok=True)
    return _connected(folder / FILE, work)


def _connected(file: Path | str, work: Callable[[Index], T]) -> T:
    connection = sqlite3.connect(file, timeout=_SECONDS_TO_WAIT, isolation_level=None)
    with contextlib.closing(connection):
        connection.execute("PRAGMA synchronous = OFF")  # What a power cut damages is built again.
        return work(Index(connection))


@contextlib.contextmanager
def _checking() -> Iterator[None]:
    try:
        yield
    except (zlib.error, LookupError, TypeError, ValueError) as error:
        raise _CorruptError from error

"""Loads the records of past runs through the index, a cache in SQLite that can be deleted or shared."""

import contextlib
import json
import math
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from benchgrid import __version__
from benchgrid.files import digest, write_atomically
from benchgrid.history.catalog import Catalog
from benchgrid.history.records import RunRecord, TestNumbers, condense_run
from benchgrid.notices import notify
from benchgrid.results.merge import collector_paused

FOLDER = ".history"
FILE = "index.sqlite3"
_LAYOUT = 4
"""Raise it whenever a record's fields or their meanings change."""
_TABLES = (
    "CREATE TABLE runs (stamp TEXT PRIMARY KEY, id TEXT NOT NULL, record BLOB NOT NULL)",
    # Each row adds ids to those of the rows before it. None is ever changed, so a number keeps its meaning.
    "CREATE TABLE tests (batch INTEGER PRIMARY KEY AUTOINCREMENT, ids BLOB NOT NULL)",
)
_SECONDS_TO_WAIT = 2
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


class _CorruptError(Exception):
    """The index is from another version, or holds what was never written to it."""


def load_history(catalog: Catalog, *, most_bytes: float = math.inf) -> History:
    """Loads the runs, from the newest back. It stops before it has read more than `most_bytes` of journals.

    If the index cannot be written, or another process does not let go of it, one in memory takes its place.
    """
    if not catalog.runs:
        return History([], TestNumbers(), catalog.damage)
    folder = catalog.results / FOLDER
    with collector_paused():
        try:
            return _load_with_index_in(folder, catalog, most_bytes)
        except (OSError, sqlite3.Error, _CorruptError) as error:
            notify(f"The index in {folder} cannot be used, so the runs are read anew: {error}")
        with _open_index(":memory:") as index:
            return _load(index, catalog, most_bytes)


def _load_with_index_in(folder: Path, catalog: Catalog, most_bytes: float) -> History:
    """Loads the runs with the index on disk. If that turns out to be corrupt, it starts again with a new one."""
    folder.mkdir(exist_ok=True)
    # This keeps the index out of git, and so out of the sources of later runs.
    if not (folder / ".gitignore").exists():
        write_atomically(folder / ".gitignore", "*\n")
    try:
        with _open_index(folder / FILE) as index:
            return _load(index, catalog, most_bytes)
    except (sqlite3.Error, _CorruptError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_READONLY")):
            raise  # Nothing is wrong with the index itself.
    for file in folder.glob(f"{FILE}*"):
        file.unlink(missing_ok=True)
    with _open_index(folder / FILE) as index:
        return _load(index, catalog, most_bytes)


def _load(index: "_Index", catalog: Catalog, most_bytes: float) -> History:
    """Takes each run's record from the index, or else makes it from the journals and adds it there."""
    index.keep_only(catalog.all_ids)
    loaded = []
    bytes_read = 0
    for run in reversed(catalog.runs):
        # The stamp is taken first, so that a run which is still being written is read again next time.
        files = run.files()
        stamp = digest([__version__, files])
        record = index.get(stamp)
        if record is None:
            size = sum(file.size for file in files)
            if bytes_read + size > most_bytes:
                break
            if bytes_read < _NOTABLE_BYTES <= bytes_read + size:
                notify("Reading the runs that are not in the index yet.")
            bytes_read += size
            record = condense_run(run, index.number_tests)
            index.put(run.id, stamp, record)
        loaded.append(PastRun(run.id, run.name, run.created, record))

    readable, damage = [], list(catalog.damage)
    for past_run in reversed(loaded):
        damage += past_run.record.damage
        if past_run.record.is_readable:
            readable.append(past_run)
    return History(readable, index.numbers(), damage, unread=len(catalog.runs) - len(loaded))


@contextlib.contextmanager
def _open_index(file: Path | str) -> Iterator["_Index"]:
    connection = sqlite3.connect(file, timeout=_SECONDS_TO_WAIT, isolation_level=None)
    with contextlib.closing(connection):
        connection.execute("PRAGMA synchronous = OFF")  # What a power cut damages is built again.
        yield _Index(connection)


class _Index:
    """Holds the record of each run under a stamp: a digest of the state of its files, and of benchgrid's version.

    Both tables hold compressed JSON, whose checksum shows any damage.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._numbers = TestNumbers()
        self._last_batch = 0
        if not self._layout():
            self._create_tables()
        if self._layout() != _LAYOUT:
            raise _CorruptError

    def get(self, stamp: str) -> RunRecord | None:
        row = self._connection.execute("SELECT record FROM runs WHERE stamp = ?", [stamp]).fetchone()
        if not row:
            return None
        with _decoding():
            return RunRecord.from_json(zlib.decompress(row[0]))

    def put(self, id: str, stamp: str, record: RunRecord) -> None:
        """Stores a run's record, in place of any that was made before its files changed."""
        key = ascii(id)
        packed = zlib.compress(record.to_json().encode(), 1)
        with self._writing():
            self._connection.execute("DELETE FROM runs WHERE id = ?", [key])
            self._connection.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", [stamp, key, packed])

    def keep_only(self, ids: Collection[str]) -> None:
        """Drops the records of the runs that have been deleted."""
        stored = {key for (key,) in self._connection.execute("SELECT id FROM runs")}
        gone = stored - {ascii(id) for id in ids}
        if gone:
            with self._writing():
                for key in gone:
                    self._connection.execute("DELETE FROM runs WHERE id = ?", [key])

    def numbers(self) -> TestNumbers:
        """Returns the numbers of all the tests in the records so far, whichever process wrote them."""
        (batches_written,) = self._connection.execute("SELECT total(seq) FROM sqlite_sequence").fetchone()
        query = "SELECT batch, ids FROM tests WHERE batch > ? ORDER BY batch"
        for batch, ids in self._connection.execute(query, [self._last_batch]).fetchall():
            # After a lost batch, every number would stand for another test.
            if batch != self._last_batch + 1:
                raise _CorruptError
            with _decoding():
                self._numbers.add(json.loads(zlib.decompress(ids)))
            self._last_batch = batch
        if self._last_batch < batches_written:
            raise _CorruptError
        return self._numbers

    def number_tests(self, ids: Mapping[str, Sequence[str]]) -> TestNumbers:
        """Gives a number to each of some tests that has none, and returns all the numbers."""
        if self.numbers().unknown(ids):
            with self._writing():
                unknown = self.numbers().unknown(ids)  # Another process may have added some meanwhile.
                packed = zlib.compress(json.dumps(unknown).encode(), 1)
                self._connection.execute("INSERT INTO tests (ids) VALUES (?)", [packed])
        return self.numbers()

    def _layout(self) -> int:
        return int(self._connection.execute("PRAGMA user_version").fetchone()[0])

    def _create_tables(self) -> None:
        with self._writing():
            if self._layout():
                return  # Another process was quicker.
            for statement in _TABLES:
                self._connection.execute(statement)
            self._connection.execute(f"PRAGMA user_version = {_LAYOUT}")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Makes the block one transaction, during which no other process writes."""
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    """Raises _CorruptError if the block fails to decode what the index holds."""
    try:
        yield
    except (zlib.error, LookupError, TypeError, ValueError) as error:
        raise _CorruptError from error

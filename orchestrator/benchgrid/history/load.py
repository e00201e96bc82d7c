"""Loads the records of a matrix's runs, from the index where it has them and else from the journals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from benchgrid.history.catalog import Catalog, stamp_of
from benchgrid.history.condense import condense_run
from benchgrid.history.index import Index, with_index
from benchgrid.history.records import RunRecord, TestNumbers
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

    def load(index: Index) -> History:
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

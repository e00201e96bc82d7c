"""The short record of a run: a letter and a margin for each result, and the conditions that each cell ran in."""

import base64
import json
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl

from benchgrid.results.model import LETTERS

ABSENT = " "
"""The letter for a test of which a run has no result."""
NO_MARGIN = -1.0
OUTCOMES = {letter: outcome for outcome, letter in LETTERS.items()}
_LISTS_OF_SUITES = ("suites", "replaced")


class TestNumbers:
    """Gives the tests of each suite the numbers 0, 1, 2 and so on, by which records refer to them."""

    def __init__(self) -> None:
        self.by_suite: dict[str, dict[str, int]] = {}

    def unknown(self, ids: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
        """Returns the ids of each suite that have no number yet."""
        found = {suite: [id for id in ids[suite] if id not in self.of(suite)] for suite in ids}
        return {suite: ids for suite, ids in found.items() if ids}

    def add(self, ids: Mapping[str, Iterable[str]]) -> None:
        for suite in ids:
            numbers = self.of(suite)
            for id in ids[suite]:
                numbers.setdefault(id, len(numbers))

    def of(self, suite: str) -> dict[str, int]:
        return self.by_suite.setdefault(suite, {})


class Conditions(NamedTuple):
    """All that is known to bear on a cell's outcomes. `sources`, `lock` and `settings` are digests."""

    sources: str | None
    lock: str | None
    settings: str | None
    arguments: str
    """Those given to pytest that can change an outcome."""
    versions: str
    """The version of each package and native library, as a query string, which is quick to load and compare."""
    machine: str
    engine: str | None
    passed: str = ""
    """`NAME=MARK` for each value of `pass_env` that is no credential. The first release did not record them."""

    def versions_by_name(self) -> dict[str, str]:
        return dict(parse_qsl(self.versions))


@dataclass
class SuiteRecord:
    """What one run found in one suite of one cell."""

    cell: str
    variant: str
    """What keeps it apart from the cell's ordinary results, such as a stand-in or `--with`. Mostly empty."""
    suite: str
    conditions: Conditions
    commit: str | None
    is_dirty: bool
    repeat: int
    allow_failure: bool
    is_whole: bool
    """Whether every test of the suite was to run, and the cell ran to its end."""
    letters: str
    """The letter of each test's outcome, at the test's number."""
    packed_margins: str
    """The margins likewise, as 32-bit floats in Base64. It is empty if no test has one."""
    headlines: dict[str, str]
    """The first line of each failure, by the test's id."""

    @property
    def label(self) -> str:
        return f"{self.cell} ({self.variant})" if self.variant else self.cell

    def margins(self) -> "array[float]":
        return array("f", base64.b64decode(self.packed_margins))


@dataclass
class RunRecord:
    suites: Sequence[SuiteRecord] = ()
    replaced: Sequence[SuiteRecord] = ()
    """Those of the attempts at a job that a later attempt has replaced."""
    all_suites: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The suites of each cell that ran all that it has."""
    all_cells: Sequence[str] | None = None
    """The cells of the matrix, if the run selected every one."""
    unfinished: Sequence[str] = ()
    """The cells that are missing or in error."""
    damage: Sequence[str] = ()
    """A sentence on each part that was left out because it cannot be read."""
    is_readable: bool = True

    @property
    def commit(self) -> str | None:
        return next(filter(None, (record.commit for record in self.suites)), None)

    def to_json(self) -> str:
        """Returns it as JSON. The versions are most of its size, so those that cells share are stored once."""
        places: dict[str, int] = {}

        def fields_of(record: SuiteRecord) -> dict[str, Any]:
            place = places.setdefault(record.conditions.versions, len(places))
            return vars(record) | {"conditions": record.conditions._asdict() | {"versions": place}}

        suites = {name: list(map(fields_of, vars(self)[name])) for name in _LISTS_OF_SUITES}
        return json.dumps([vars(self) | suites, list(places)], separators=(",", ":"))

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        fields, versions = json.loads(text)

        def record_of(own: dict[str, Any]) -> SuiteRecord:
            conditions = own.pop("conditions")
            conditions["versions"] = versions[conditions["versions"]]
            return SuiteRecord(conditions=Conditions(**conditions), **own)

        return cls(**fields | {name: list(map(record_of, fields[name])) for name in _LISTS_OF_SUITES})


def pack_margins(margins: Iterable[float]) -> str:
    return base64.b64encode(array("f", margins)).decode()

"""The array operations of a run's failing tests, as `run --record` stores them.

The folder has an index, a file for each trace, and one archive of arrays. It may be a stranger's, so all is checked.
"""

import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Annotated, Literal, NamedTuple, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError, model_validator

from benchgrid.errors import UsageError
from benchgrid.results.model import CellResult
from benchgrid.results.store import MANIFEST

FOLDER = "recordings"
INDEX = "index.json"
ARRAYS = "arrays.npz"
"""Each array under its digest, in NumPy's format and not compressed. The most useful come first."""
MOST_ARRAY_BYTES = 128 * 2**20

_BYTES_FOR_AN_ENTRY = 60
"""What the two headers of a member add to an archive, once that is compressed."""

Model = TypeVar("Model", bound=BaseModel)
_Count = Annotated[int, Field(ge=0, le=2**48)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
StepKey = Annotated[str, Field(pattern=r"^[0-9a-f]{12}\.[0-9]{1,9}$")]
Seed = Annotated[int, Field(ge=0, le=2**31)]
Hooks = Annotated[list[Literal["calls", "operations"]], Field(min_length=1, max_length=2)]
_Branches = dict[str, tuple[_Count, _Count]]


class StoredPlace(BaseModel):
    """An operation, with the file, the number and the kind of each line that led to it. It has no source."""

    operation: str
    frames: list[tuple[str, _Count, Literal["project", "library", "wrapper"]]]
    is_call: bool = False
    is_check: bool = False
    region: str = ""


class StoredStep(NamedTuple):
    """One execution of an operation. `probe/protocol/tracing.py` describes the fields."""

    place: _Count
    key: StepKey
    inputs: list[Digest]
    numbers: str
    outputs: Annotated[list[Digest], Field(min_length=1)]
    types: list[str]
    output_bytes: _Count
    encloses: bool
    branches: _Branches | None


class StoredTrace(BaseModel):
    places: list[StoredPlace]
    steps: list[StoredStep]
    branches: _Branches = {}
    """Those after the last step."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for place in self.places:
            if not any(kind == "project" for _, _, kind in place.frames):
                raise ValueError("a place has no line in the project")
        for step in self.steps:
            if step.place >= len(self.places) or len(step.types) != len(step.outputs):
                raise ValueError("a step has no place, or lacks a type")
        return self


class Level(BaseModel):
    """One run in which a test failed. Each level after the first also looks inside some compiled code."""

    file: str = Field(pattern=r"^[0-9]{1,4}\.json$")
    opened: list[str] = []


class Confirmation(BaseModel):
    """What came of giving some steps the results of a machine on which the test passes."""

    keys: list[StepKey]
    has_passed: bool
    """Whether the line that had failed then held."""


class StoredRecording(BaseModel):
    """How one test was recorded."""

    cell: str
    test: str
    seed: Seed
    after: list[str] = []
    """The files and the tests that had to come first for it to fail."""
    hooks: Hooks
    levels: list[Level] = Field(min_length=1, max_length=8)
    confirmation: Confirmation | None = None


class Index(BaseModel):
    recordings: list[StoredRecording] = Field(default=[], max_length=100)
    left_out: list[str] = []
    """A phrase on each thing that is not there, and why."""


class FoundRecording(NamedTuple):
    folder: Path
    stored: StoredRecording


def read(model: type[Model], file: Path) -> Model:
    try:
        return model.model_validate_json(file.read_bytes())
    except (OSError, ValidationError) as error:
        raise UsageError(f"{file} is damaged. Have the run recorded again.") from error


def read_index(run: Path) -> Index:
    file = run / FOLDER / INDEX
    return read(Index, file) if file.exists() else Index()


def find(record: CellResult, test: str) -> FoundRecording | None:
    """Returns the recording of a test's failure in a cell, if its run has one."""
    for journal_folder in record.folders:
        run = next(folder for folder in journal_folder.parents if (folder / MANIFEST).exists())
        cell = journal_folder.relative_to(run).parts[1]
        for stored in read_index(run).recordings:
            if (stored.cell, stored.test) == (cell, test):
                return FoundRecording(run / FOLDER, stored)
    return None


def write_arrays(
    file: Path | IO[bytes], digests: Iterable[str], data_of: Callable[[str], bytes | None], room: int
) -> set[str]:
    """Writes each of some arrays for which there is still room once it is compressed. Returns their digests."""
    written, raw_room = set(), MOST_ARRAY_BYTES
    compressor = zlib.compressobj()  # One for all, since small arrays are mostly the same header.
    with zipfile.ZipFile(file, "w") as archive:
        for digest in digests:
            data = data_of(digest)
            if data is None or len(data) > raw_room or room < _BYTES_FOR_AN_ENTRY:
                continue
            size = len(compressor.compress(data) + compressor.flush(zlib.Z_SYNC_FLUSH)) + _BYTES_FOR_AN_ENTRY
            if size <= room:
                archive.writestr(zipfile.ZipInfo(f"{digest}.npy"), data)
                written.add(digest)
                room, raw_room = room - size, raw_room - len(data) - 2 * _BYTES_FOR_AN_ENTRY
    return written

"""Writes a run as one file that is small enough for a bug report, and holds nothing private."""

import contextlib
import io
import itertools
import json
import re
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid.errors import BenchgridError, UsageError
from benchgrid.files import naming
from benchgrid.findings.words import plural, tally
from benchgrid.matrix.cell import Matrix
from benchgrid.packing.harmless import harmless_event, harmless_manifest
from benchgrid.packing.privacy import Privacy
from benchgrid.probe.protocol.events import Collected
from benchgrid.probe.protocol.execution import Execution
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.redaction import HIDDEN
from benchgrid.results import journal, recordings, store
from benchgrid.results.events import AttemptBegan, JournalEvent, Observed, TrialBegan
from benchgrid.results.model import Grid
from benchgrid.results.store import RunRequest
from benchgrid.run import secrets
from benchgrid.run.sources.roots import SourceRoots
from benchgrid.run.sources.snapshot import Snapshot

MOST_BYTES = 25_000_000
"""What GitHub takes as an attachment to an issue."""

_ROOM_FOR_RESULTS, _MOST_RESULT_BYTES = 10_000_000, 60 * 2**20
_ROOM_FOR_DIRECTORY = 50_000
_LONGEST_TEXTS = (None, 10_000, 1_000, 200)
"""To how many characters the text of each failure is cut, until the results fit."""
_NOT_PROSE = ("event", "id", "outcome")
_OF_LIBRARIES = re.compile(r"\$(XLA|JAX|TF|TORCH|PYTORCH|CUDA|CUBLAS|CUDNN|NVIDIA|NPY|MKL|OMP|NUMBA|LD)_\w+")


@dataclass
class Contents:
    """What a packed run holds and what it lacks, in phrases for its owner."""

    size: int = 0
    held: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    has_arrays: bool = False


def check_target(file: Path) -> None:
    """Raises UsageError, before any test has run, if a run could not be packed into a file."""
    if file.exists():
        raise UsageError(f"{file} exists already. Remove it, or choose a new --out.")
    file.parent.mkdir(parents=True, exist_ok=True)


def privacy_for(matrix: Matrix, request: RunRequest) -> Privacy:
    """Returns what is private in a run, such as a token that was typed as an option's value."""
    typed = dict(request.overrides)
    for word, following in itertools.pairwise([*request.pytest_args, ""]):
        if word.startswith("--"):
            name, _, value = word.partition("=")
            typed[name] = value or following
    hidden = secrets.secrets_of(matrix.cells[0])
    for name, value in typed.items():
        if secrets.is_credential(name) and secrets.may_be_secret(name, value):
            hidden[re.sub(r"\W", "", name)] = value
    return Privacy(SourceRoots.of(matrix).root, hidden)


def pack(run: Path, grid: Grid, matrix: Matrix, file: Path) -> Contents:
    """Writes the run in a folder to a file, whole or not at all."""
    packer = _Packer(run, grid, matrix)
    draft = file.with_name(f".{file.name[:50]}.{uuid.uuid4().hex[:8]}")
    try:
        with naming(file):
            packer.write(draft)
            draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    packer.contents.size = file.stat().st_size
    return packer.contents


class _Packer:
    def __init__(self, run: Path, grid: Grid, matrix: Matrix) -> None:
        manifest = store.read_manifest(run)
        self._run, self._privacy = run, privacy_for(matrix, manifest.request)
        self._manifest = harmless_manifest(manifest)
        self._variables = _variables_that_may_matter(grid, matrix)
        self.contents = Contents(held=list(_about_results(grid)))

    def write(self, file: Path) -> None:
        self._write_results(file)
        left_out = self.contents.left_out
        left_out.append("the output of tests that passed, logs, artifacts and coverage data")
        left_out.append("paths, the names of users and hosts, and the values of all but well-known variables")
        if withheld := self._manifest.request.withheld:
            left_out.append(f"all but the names of the options {', '.join(withheld)}")

        index = recordings.read_index(self._run)
        left_out += index.left_out
        with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.comment = store.PACKED_MARK
            if index.recordings or index.left_out:
                self._add_traces(archive, index)
        if index.recordings:
            self._add_arrays(file)

    def _write_results(self, file: Path) -> None:
        for longest in _LONGEST_TEXTS:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(store.MANIFEST, self._manifest.model_dump_json(indent=1))
                for path in sorted(self._run.glob(f"cells/**/{journal.FILE}")):
                    if "artifacts" not in path.relative_to(self._run).parts[2:]:
                        archive.writestr(
                            str(path.relative_to(self._run)), self._journal(path.parent, longest)
                        )
                size = sum(member.file_size for member in archive.infolist())
            if file.stat().st_size <= _ROOM_FOR_RESULTS and size <= _MOST_RESULT_BYTES:
                if longest:
                    self.contents.left_out.append(f"all but {longest:,} characters of each failure's text")
                return
        raise BenchgridError(
            f"the results in {self._run} are too large for one file. Run fewer cells or tests."
        )

    def _journal(self, folder: Path, longest: int | None) -> str:
        lines = []
        for event in journal.current_events(folder):
            if kept := harmless_event(event):
                lines.append(json.dumps(self._public(kept, longest), separators=(",", ":")) + "\n")
        return "".join(lines)

    def _public(self, event: JournalEvent, longest: int | None) -> Json:
        """Returns an event as JSON that can be published. The names by which the reader finds things stay."""
        privacy = self._privacy
        match event:
            case Collected():
                return replace(event, ids=self._ids(event.ids), deferred=self._ids(event.deferred)).to_json()
            case TrialBegan():
                return event.to_json()
            case Execution():
                texts = {name: value for name, value in event.to_json().items() if name not in _NOT_PROSE}
                fields = event.to_json() | privacy.everywhere(texts) | {"id": privacy.test_id(event.id)}
                for name in fields.keys() & {"message", "details", "output"}:
                    fields[name] = _both_ends(fields[name], longest)
                return dict(fields)

        public: Json = privacy.everywhere(event.to_json()) | {"event": event.KIND}
        if isinstance(event, AttemptBegan):
            public["origin"] = {
                **event.origin,
                "machine": self._public_machine(event.origin.get("machine", {})),
            }
        elif isinstance(event, Observed):
            public["facts"] |= {name: event.facts.get(name, {}) for name in ("packages", "fingerprints")}
        return public

    def _ids(self, ids: Sequence[str]) -> list[TestId]:
        return [TestId(self._privacy.test_id(id)) for id in ids]

    def _public_machine(self, machine: dict[str, str]) -> dict[str, str]:
        public = {}
        for name, value in machine.items():
            if value != HIDDEN or name in self._variables:
                public[self._privacy.name(name)] = self._privacy.name(value)
        return public

    def _add_traces(self, archive: zipfile.ZipFile, index: recordings.Index) -> None:
        for recording in index.recordings:
            recording.test, recording.after = (
                self._privacy.test_id(recording.test),
                list(self._ids(recording.after)),
            )
            for level in recording.levels:
                name = f"{recordings.FOLDER}/{level.file}"
                archive.writestr(name, (self._run / name).read_bytes())
        index.left_out = self._privacy.everywhere(index.left_out)
        archive.writestr(f"{recordings.FOLDER}/{recordings.INDEX}", index.model_dump_json(indent=1))
        if index.recordings:
            self.contents.held.append(
                f"the array operations of {plural(len(index.recordings), 'failing test')}"
            )

    def _add_arrays(self, file: Path) -> None:
        name, arrays = f"{recordings.FOLDER}/{recordings.ARRAYS}", io.BytesIO()
        room = MOST_BYTES - _ROOM_FOR_DIRECTORY - file.stat().st_size
        with zipfile.ZipFile(self._run / name) as stored:
            digests = [member.removesuffix(".npy") for member in stored.namelist()]
            # Compressed as a whole, they may take a little more than each does by itself.
            written = recordings.write_arrays(
                arrays, digests, lambda each: stored.read(f"{each}.npy"), room * 98 // 100
            )
        with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, arrays.getvalue())
        self.contents.has_arrays = bool(written)
        self.contents.held.append(f"{plural(len(written), 'array')} that those operations made")
        if len(written) < len(digests):
            self.contents.left_out.append(
                f"{plural(len(digests) - len(written), 'further array')}, for lack of room"
            )


def _both_ends(text: str, longest: int | None) -> str:
    if not longest or len(text) <= longest:
        return text
    return f"{text[: longest // 2]}\n...\n{text[-longest // 2 :]}"


def _variables_that_may_matter(grid: Grid, matrix: Matrix) -> set[str]:
    """Returns the machine's variables that a library or the project reads. Even the names of others may be private."""
    names = {name for cell in grid.cells for name in cell.machine if name.startswith("$")}
    with contextlib.closing(Snapshot(matrix)) as snapshot:
        quoted = snapshot.names_in_code(
            frozenset(quote + name[1:] + quote for name in names for quote in "'\"")
        )
    return {name for name in names if _OF_LIBRARIES.fullmatch(name)} | {f"${name[1:-1]}" for name in quoted}


def _about_results(grid: Grid) -> Iterator[str]:
    yield f"the results, in their order and with their seeds: {tally(grid.counts) or 'none'}"
    if any(cell.failing for cell in grid.cells):
        yield "the traceback and the output of each failure"
    packages = {name for cell in grid.cells for name in cell.observed.get("packages", {})}
    yield f"the names and the versions of {plural(len(packages), 'package')}"
    yield "the models of the CPU and of any GPU, and the machine's limits and settings"
    for commit in {cell.origin.get("commit") for cell in grid.cells}:
        if commit:
            yield f"the commit, {commit[:10]}"

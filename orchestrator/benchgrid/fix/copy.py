"""The copy of the project on which patches are tried. The user's own files are only read."""

import ast
import contextlib
import functools
import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid import notices
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.causes.trials import TrialRunner
from benchgrid.engines.choose import EngineChoice
from benchgrid.errors import UsageError
from benchgrid.factors.setup import Setup
from benchgrid.files import digest
from benchgrid.fix.edits import Source, diff
from benchgrid.fix.proposal import Files, NoFixError
from benchgrid.git import git
from benchgrid.images.folder import generated_paths
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.load import load
from benchgrid.probe.protocol.execution import Execution
from benchgrid.probe.protocol.ids import TestId
from benchgrid.results.store import RunRequest
from benchgrid.run.recorder import Listener
from benchgrid.run.request import RunOptions
from benchgrid.run.run import RunReport, run_matrix
from benchgrid.run.sources.snapshot import FOLDER, Snapshot
from benchgrid.run.tasks import RunPolicy, Task, make_tasks
from benchgrid.run.trial import Trial


class Copy:
    """The sources as a run gets them, with the patches that have been proved so far."""

    def __init__(self, runner: TrialRunner, stack: contextlib.ExitStack) -> None:
        self._runner, self._stack = runner, stack
        self.matrix, self.engine = runner.matrix, runner.executor.engine
        self.own_root, self.own_digest = runner.executor.snapshot.root, runner.executor.snapshot.digest
        self.root = (
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="benchgrid-"))).resolve() / FOLDER
        )
        self.originals: dict[str, bytes] = {}
        """What each file held that has been read."""
        self.accepted: dict[str, bytes] = {}
        self._runners: dict[str, TrialRunner] = {}
        self._renaming: dict[TrialRunner, list[TestId]] = {}
        """The files in which each runner's patches have changed a list of parameters."""

        with tarfile.open(fileobj=runner.executor.snapshot.open(), mode="r|") as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(self.root.parent)
        (self.root.parent / "pytest.ini").unlink()
        # A repository of its own gives it the same root, and keeps the files that git has only because it was told to.
        git(self.root, "init", "--quiet")
        git(self.root, "add", "--all", "--force")
        self.matrix_name = self.name_of(self.matrix.file)
        if self.matrix.has_file:
            shutil.copyfile(self.matrix.file, self.root / self.matrix_name)

    def name_of(self, own: Path) -> str:
        return os.path.relpath(own, self.own_root)

    @functools.cached_property
    def names(self) -> list[str]:
        """The paths of all its files."""
        found = []
        for folder, inner, names in os.walk(self.root):
            inner[:] = [name for name in inner if name != ".git"]
            found += [os.path.relpath(os.path.join(folder, name), self.root) for name in names]
        return sorted(found)

    def read(self, name: str, files: Files | None = None) -> bytes:
        """Returns a file with the accepted patches, or as some further ones have it."""
        if name not in self.originals:
            if not (self.root / name).is_file():
                raise NoFixError(f"{name} is not among the project's files, so no patch can change it.")
            self.originals[name] = (self.root / name).read_bytes()
        return {**self.originals, **self.accepted, **(files or {})}[name]

    def source(self, name: str, files: Files | None = None) -> Source:
        return Source(name, self.read(name, files))

    def diff(self, before: Files, after: Files) -> bytes:
        """Returns the patch between two states, with its paths from the top of the user's repository."""
        top = Path(git(self.matrix.folder, "rev-parse", "--show-toplevel") or ".").resolve()
        parts = []
        for name in sorted(after):
            path = os.path.relpath((self.own_root / name).resolve(), top)
            parts.append(diff(path, before.get(name, self.originals[name]), after[name]))
        return b"".join(parts)

    def runner(self, files: Files | None = None) -> TrialRunner:
        """Returns a runner for the sources with some further patches. It shares the time budget."""
        changed = {**self.accepted, **(files or {})}
        if not changed:
            return self._runner
        key = digest({name: data.hex() for name, data in changed.items()})
        if key not in self._runners:
            matrix = self.matrix_with(changed)
            snapshot = self._stack.enter_context(contextlib.closing(Snapshot(matrix)))
            runner = self._runners[key] = self._runner.for_sources(matrix, snapshot)
            self._renaming[runner] = [
                TestId(name)
                for name, data in changed.items()
                if name.endswith(".py")
                and _lists_of_parameters(name, data) != _lists_of_parameters(name, self.originals[name])
            ]
        return self._runners[key]

    def new_ids(self, runner: TrialRunner, setup: Setup) -> dict[TestId, TestId]:
        """Returns the ids that a runner's patches give to some tests, since a tolerance may be a part of an id."""
        files = self._renaming.get(runner)
        if not files:
            return {}
        old, new = (set(each.collect(setup, files)) for each in (self._runner, runner))

        def without_numbers(id: TestId) -> tuple[str, str]:
            return re.sub(r"(?<![A-Za-z\d])\d[\d.]*(e-?\d+)?", "", id), id

        return dict(
            zip(sorted(old - new, key=without_numbers), sorted(new - old, key=without_numbers), strict=False)
        )

    def execute(self, runner: TrialRunner, setup: Setup, trial: Trial, title: str) -> list[Execution]:
        """Runs a trial, or takes its stored result, with the ids that the tests had at first. Raises CannotRunError."""
        new_ids = self.new_ids(runner, setup)
        old_ids = {new: old for old, new in new_ids.items()}
        if trial.tests:
            trial = replace(trial, tests=tuple(new_ids.get(id, id) for id in trial.tests))
        result = runner.run(trial, title)
        if result.broken_claim or (result.error and not result.executions):
            raise CannotRunError(result.broken_claim or result.error)
        return [replace(each, id=old_ids.get(each.id, each.id)) for each in result.executions]

    def matrix_with(self, files: Files) -> Matrix:
        """Writes some patches beside the accepted ones, and returns the matrix as it then is, with its locks."""
        changed = {**self.accepted, **files}
        for name, original in self.originals.items():
            if (self.root / name).read_bytes() != changed.get(name, original):
                (self.root / name).write_bytes(changed.get(name, original))
        matrix = replace(self.matrix, file=self.root / self.matrix_name)
        if not matrix.has_file or all(
            name.endswith(".py") and not name.endswith("setup.py") for name in changed
        ):
            return matrix
        try:
            matrix = replace(load(matrix.file), images=self._copy_of_images())
        except UsageError as error:
            reason = " ".join(str(error).replace(f"{self.root}/", "").split())
            raise NoFixError(f"With the patch, the matrix cannot be read: {reason}") from error
        with notices.silenced():
            make_tasks(matrix, matrix.cells, self.engine, RunPolicy())
        return matrix

    def run(self, files: Files, request: RunRequest) -> tuple[Matrix, RunReport]:
        """Runs the matrix with some further patches, as the user would."""
        matrix, choice = self.matrix_with(files), EngineChoice(self.engine.name, self.engine.python)
        options = RunOptions(matrix.folder / "results", request, engine=choice)
        with notices.silenced():
            finished = run_matrix(matrix, options, _Unwatched(), lambda cell: [])
        if finished.is_interrupted:
            raise KeyboardInterrupt
        return matrix, finished.report

    def _copy_of_images(self) -> Path:
        """Returns a new copy of the locks, so that each patch starts from the user's own."""
        folder = Path(tempfile.mkdtemp(dir=self.root.parent)) / "images"
        folder.mkdir()
        for path in generated_paths(self.matrix.images):
            if path.exists() and path.is_relative_to(self.matrix.images):
                copy = shutil.copytree if path.is_dir() else shutil.copyfile
                copy(path, folder / path.relative_to(self.matrix.images))
        return folder


def _lists_of_parameters(name: str, data: bytes) -> list[str]:
    calls = [node for node in ast.walk(Source(name, data).tree) if isinstance(node, ast.Call)]
    return sorted(ast.dump(call) for call in calls if getattr(call.func, "attr", "") == "parametrize")


class _Unwatched:
    @contextlib.contextmanager
    def watch(self, tasks: Sequence[Task], request: RunRequest) -> Iterator[Listener]:
        notices.show_progress(f"running {', '.join(task.title for task in tasks if not task.failure)}")
        yield lambda title, event: None

"""The base of a change, which `--since` compares with: its sources, and each cell as that commit had it."""

import contextlib
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.errors import BenchgridError
from benchgrid.factors.overrides import with_overrides
from benchgrid.git import git, listed
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.load import load
from benchgrid.notices import silenced
from benchgrid.results import store
from benchgrid.run.executor import Executor
from benchgrid.run.request import Work
from benchgrid.run.sources.checkout import Checkout, CheckoutError, checked_out
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.tasks import RunPolicy, Task, make_tasks

_COMPILED = (".so", ".pyd", ".dylib")
_TO_COMPILE = (".c", ".cc", ".cpp", ".cu", ".cuh", ".cxx", ".f", ".f90", ".h", ".hpp", ".pxd", ".pyx", ".rs")


@dataclass(frozen=True)
class AtBase:
    """A task as the base has it, with the executor for the base's sources."""

    task: Task
    executor: Executor


@dataclass(frozen=True)
class _Sources:
    matrix: Matrix
    executor: Executor
    run_folder: Path
    """Holds a copy of the locks that the run has solved for itself."""


class Base(contextlib.ExitStack):
    """The base of a change. It is checked out when it is first needed, and removed at the end.

    A cell goes by the base's own matrix and locks, since a change to those is a change too. Where the base lacks the
    cell, one of its suites or a lock, today's stand in.
    """

    def __init__(self, commit: str, work: Work, executor: Executor, run_folder: Path) -> None:
        super().__init__()
        self.commit = commit
        self._work, self._executor, self._run_folder = work, executor, run_folder
        self._opened: dict[bool, _Sources | CheckoutError] = {}

    def of(self, task: Task) -> AtBase:
        """Returns the base's counterpart of a task, and locks its image. Raises BenchgridError if it cannot run."""
        for has_own_matrix in (True, False):
            sources = self._sources(has_own_matrix)
            if isinstance(sources, _Sources) and (found := self._task_in(sources, task)):
                return AtBase(found, sources.executor)
        raise sources if isinstance(sources, CheckoutError) else CheckoutError("it has no such cell")

    def _task_in(self, sources: _Sources, task: Task) -> Task | None:
        """Returns a task for the cell of that name, if the matrix has one with all the task's suites."""
        request, wanted = self._work.request, {suite.name for suite in task.cell.suites}
        for cell in sources.matrix.cells:
            suites = tuple(suite for suite in cell.suites if suite.name in wanted)
            if cell.name != task.cell.name or len(suites) < len(wanted):
                continue
            cell = replace(cell, suites=suites)
            if request.overrides:
                cell = with_overrides(cell, sources.matrix, request.overrides)
            policy = RunPolicy(emulate=request.emulate, single=request.single)
            with silenced():  # The run has said what there is to say of these cells.
                (found,) = make_tasks(
                    sources.matrix, [cell], self._executor.engine, policy, sources.run_folder
                )
            if found.failure:
                raise BenchgridError(found.failure.reason)
            return found
        return None

    def _sources(self, has_own_matrix: bool) -> _Sources | CheckoutError:
        if has_own_matrix not in self._opened:
            try:
                self._opened[has_own_matrix] = self._open(has_own_matrix)
            except CheckoutError as error:
                self._opened[has_own_matrix] = error
        return self._opened[has_own_matrix]

    def _open(self, has_own_matrix: bool) -> _Sources:
        today = self._work.matrix
        if has_own_matrix and not git(today.folder, "ls-tree", self.commit, "--", today.file.name):
            raise CheckoutError("it has no matrix")
        checkout = self.enter_context(checked_out(today.folder, self.commit))
        checkout.add_submodules()
        self._add_ignored_files(checkout)

        scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="benchgrid-")))
        with checkout.blaming_the_matrix():
            matrix = load(checkout.path_of(today.file)) if has_own_matrix else checkout.with_matrix(today)
            snapshot = Snapshot(matrix, (), self._work.arguments.options)
        self.callback(snapshot.close)
        # It works on copies, since a lock that is stale there is solved again.
        _overlay([today.images, matrix.images], scratch / "locks")
        _overlay([self._run_folder / store.IMAGES], scratch / store.IMAGES)
        matrix = replace(matrix, images=scratch / "locks")
        return _Sources(matrix, self._executor.for_sources(snapshot), scratch)

    def _add_ignored_files(self, checkout: Checkout) -> None:
        """Adds the files that cells get though git ignores them, such as data. A new file is part of the change."""
        not_ignored = listed(checkout.top, "--cached", "--others", "--exclude-standard")

        def is_ignored(path: Path) -> bool:
            real = path.resolve()
            return not_ignored.isdisjoint([real, *real.parents])

        added = checkout.add_from(self._executor.snapshot, is_ignored)
        compiled = [path.name for path in added if path.suffix in _COMPILED]
        if compiled and not self._work.cells[0].project:
            changed = git(checkout.top, "diff", "--name-only", "-z", self.commit, "--") or ""
            if any(name.lower().endswith(_TO_COMPILE) for name in changed.split("\0")):
                raise CheckoutError(
                    f"{compiled[0]} may have been built from the changed sources. "
                    "A matrix with `project` builds each commit for itself"
                )


def _overlay(folders: Sequence[Path], into: Path) -> None:
    """Copies the folders that exist into one, each over those before it."""
    for folder in folders:
        if folder.is_dir():
            shutil.copytree(folder, into, dirs_exist_ok=True, ignore_dangling_symlinks=True)

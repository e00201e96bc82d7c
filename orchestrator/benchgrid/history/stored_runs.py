"""Reads a matrix's stored runs, for `history`, for `compare`, and to tell a run's new failures from known ones."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from benchgrid.errors import UsageError
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.words import plural
from benchgrid.git import git
from benchgrid.history.ages import FailureAges
from benchgrid.history.catalog import Catalog, ListedRun, list_runs
from benchgrid.history.changes import Commit, CommitLog
from benchgrid.history.index import load_history
from benchgrid.history.lineage import COMMIT_HASH, ancestors, leading_up_to, under_latest_names
from benchgrid.history.review import Review
from benchgrid.notices import notify, silenced
from benchgrid.results import journal
from benchgrid.results.bench_file import BenchResult, find_benches, read_bench
from benchgrid.results.model import Grid

_BYTES_FOR_ANY_REPORT = 2**23
"""How much of the journals that are not indexed yet a report may read, besides twice the size of its own."""
_BYTES_FOR_FIXES = 2**26
_MOST_MAYBE_FIXED = 200
"""So many of a suite's earlier failures are tried at the base."""


@dataclass(frozen=True)
class StoredRuns:
    """The runs of a matrix file in a results folder."""

    results: Path
    matrix_file: Path

    def review(self, typed: str | None) -> Review:
        """Returns the history of all tests, or of those that some text names."""
        catalog = list_runs(self.results, self.matrix_file.name)
        history = load_history(catalog)
        _report_damage(history.damage)
        benches = self._benches()
        if not (history.runs or benches):
            raise UsageError(f"there is no run in {self.results}. {_remedy(catalog)}")
        runs = leading_up_to(history.runs, self.matrix_file.parent, self._head())
        if len(runs) < len(history.runs):
            others = plural(len(history.runs) - len(runs), "run")
            if not (runs or benches):
                raise UsageError(
                    f"{self.results} has only {others} of other branches. Run the matrix on this one."
                )
            notify(f"Left out of the history: {others} of commits that did not lead to HEAD.")
        return Review(replace(history, runs=under_latest_names(runs)), benches, self._commit_log(), typed)

    def failures_since(self, base: str) -> dict[str, dict[str, list[str]]]:
        """Returns the ids that failed in the last whole run up to a commit, or in a later run, by cell and suite."""
        with silenced():
            history = load_history(
                list_runs(self.results, self.matrix_file.name), most_bytes=_BYTES_FOR_FIXES
            )
        runs = under_latest_names(leading_up_to(history.runs, self.matrix_file.parent, self._head()))
        up_to_base = ancestors(self.matrix_file.parent, base) if runs else {}
        failed: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for run in runs:
            for record in run.record.suites:
                if (
                    record.is_whole
                    and record.commit in up_to_base
                    and not (record.is_dirty or record.variant)
                ):
                    failed[record.cell, record.suite].clear()
                failed[record.cell, record.suite] |= dict.fromkeys(record.headlines)
        by_cell: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for (cell, suite), ids in failed.items():
            if ids:
                by_cell[cell][suite] = list(ids)[:_MOST_MAYBE_FIXED]
        return by_cell

    def last_two(self) -> Sequence[ListedRun]:
        """Returns the two latest runs, the older first."""
        catalog = list_runs(self.results, self.matrix_file.name)
        _report_damage(catalog.damage)
        if len(catalog.runs) < 2:
            found = "only one run" if catalog.runs else "no run"
            raise UsageError(
                f"there is {found} in {self.results}, and `compare` needs two. {_remedy(catalog)}"
            )
        return catalog.runs[-2:]

    def analyse(self, grid: Grid) -> Analysis:
        """Analyses a grid, and tells its new failures from its known ones if there are runs before it."""
        try:
            ages = self._ages(grid)
            if ages:
                return Analysis(grid, ages)
        except Exception as error:  # Whatever is wrong with other runs, this one's report must be written.
            notify(f"Warning: the earlier runs cannot be read, so no failure is marked as new: {error}")
        return Analysis(grid)

    def _ages(self, grid: Grid) -> FailureAges | None:
        failing = [cell for cell in grid.cells if cell.failing]
        if not failing or grid.base:
            return None
        earlier = self._runs_before(grid)
        if not earlier.runs:
            return None
        most_bytes = _BYTES_FOR_ANY_REPORT + 2 * _size_of_journals(grid)
        with silenced():  # The state of the index is no news in a run's report.
            history = load_history(earlier, most_bytes=most_bytes)
        _report_damage(history.damage)
        commit = failing[0].origin.get("commit")
        runs = leading_up_to(history.runs, self.matrix_file.parent, commit)
        if commit and not failing[0].origin.get("dirty"):
            # Those edits were taken back, or have gone to another branch.
            runs = [run for run in runs if not (run.record.commit == commit and run.record.is_dirty)]
        if runs:
            return FailureAges(grid, replace(history, runs=runs), self._commit_log())
        if history.unread:
            notify("To tell new failures from known ones, index the earlier runs: benchgrid history")
        return None

    def _runs_before(self, grid: Grid) -> Catalog:
        """Lists the runs of a grid's matrix that began before it did."""
        catalog = list_runs(self.results, self._matrix_name_of(grid))
        own_ids = {manifest.plan_id for manifest in grid.manifests}
        start = grid.manifests[0].created
        for run in catalog.runs:
            if run.id in own_ids:  # The grid may be only a later part of its run.
                start = min(start, run.created)
        return replace(catalog, runs=[run for run in catalog.runs if run.created < start])

    def _matrix_name_of(self, grid: Grid) -> str:
        for manifest in grid.manifests:
            if manifest.matrix:
                return PurePath(manifest.matrix).name
        return self.matrix_file.name

    def _benches(self) -> list[BenchResult]:
        benches = []
        for folder in find_benches(self.results):
            try:
                benches.append(read_bench(folder))
            except UsageError as error:
                _report_damage([str(error)])
        return benches

    def _head(self) -> str | None:
        with contextlib.suppress(UsageError):
            return git(self.matrix_file.parent, "rev-parse", "--verify", "HEAD")
        return None

    def _commit_log(self) -> CommitLog:
        return functools.cache(functools.partial(_commits_between, self.matrix_file.parent))


def _report_damage(sentences: Sequence[str]) -> None:
    for sentence in sentences:
        notify(f"Left out of the history: {sentence}")


def _remedy(catalog: Catalog) -> str:
    """Says what to do about a folder with too few runs."""
    if catalog.other_matrices:
        return f"It has runs of {' and '.join(catalog.other_matrices)}: name that matrix with -f."
    return "Run the matrix, or download runs into that folder."


def _size_of_journals(grid: Grid) -> int:
    size = 0
    for cell in grid.cells:
        for folder in cell.folders:
            file = folder / journal.FILE
            if file.exists():
                size += file.stat().st_size
    return size


def _commits_between(folder: Path, old: str, new: str) -> list[Commit]:
    if not (COMMIT_HASH.fullmatch(old) and COMMIT_HASH.fullmatch(new)):
        return []
    try:
        log = git(folder, "log", "--no-show-signature", "-z", "--format=%H %s", f"{old}..{new}", "--") or ""
    except UsageError:
        return []
    commits = []
    for entry in log.split("\0"):
        if entry:
            hash, _, subject = entry.partition(" ")
            commits.append(Commit(hash, subject))
    return commits

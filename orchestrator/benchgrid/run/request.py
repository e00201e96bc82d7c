"""Turns what the user asks for into the work of a run: which cells, which suites and which tests."""

import functools
import os
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid.engines.choose import EngineChoice
from benchgrid.engines.protocol import Engine
from benchgrid.errors import Exit, NothingToDoError, UsageError, suggest
from benchgrid.factors.overrides import check_engine, factors_of, parse_overrides, with_overrides
from benchgrid.history.stored_runs import StoredRuns
from benchgrid.images.targets import image_targets
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.matrix.select import pairwise, select
from benchgrid.notices import notify
from benchgrid.results import plan_file, store
from benchgrid.results.earlier import EarlierResults, Results, failures_in, last_results, milliseconds_of
from benchgrid.results.merge import load
from benchgrid.results.store import Manifest, PlannedCell, RunRequest
from benchgrid.run.arguments import Arguments
from benchgrid.run.locking import lock_images
from benchgrid.run.secrets import mask_request
from benchgrid.run.sources.roots import SourceRoots, suites_of

_MOST_HASH_SEEDS = 2**31
"""Python takes seeds up to twice this, which leaves room for fresh repeats to count on."""


@dataclass(frozen=True)
class RunOptions:
    """The command line of `run`. Its request is stored with the run, and the rest holds for this attempt only."""

    results: Path
    """The folder that holds the matrix's runs."""
    given: RunRequest = field(default_factory=RunRequest)
    """Only the fields that were set in it count as given."""
    with_words: Sequence[str] = ()
    """What was given to `--with`. It takes the matrix to read those."""
    shuffle_with_any_seed: bool = False
    engine: EngineChoice = field(default_factory=EngineChoice)
    out: Path | None = None
    resume: bool = False
    jobs: int | None = None
    plan: Path | None = None
    job: str | None = None


@dataclass
class Work:
    """A request, with what it selects of a matrix."""

    request: RunRequest
    matrix: Matrix
    cells: Sequence[Cell]
    """Each has what `--with` changes, and only its selected suites. It keeps the packages of the others."""
    arguments: Arguments
    root: Path
    """The folder at which test ids start."""
    left_out: Sequence[str]
    """The suites of those cells in which the arguments for pytest select nothing."""
    earlier: EarlierResults = field(default_factory=EarlierResults)
    continues: Manifest | None = None
    """The manifest of the attempt before this one, or that which a plan gives its job."""

    def narrows(self, cell: Cell) -> bool:
        """Checks whether it leaves out any of a cell's tests."""
        (whole,) = [other for other in self.matrix.cells if other.name == cell.name]
        return self.request.failed or self.arguments.narrows or len(cell.suites) < len(whole.suites)

    def recall(self, results: Path) -> None:
        """Adds the failures and the durations that the cells need from earlier runs, unless it has them."""
        if self.request.since and not self.earlier.maybe_fixed:
            self.earlier.maybe_fixed = StoredRuns(results, self.matrix.file).failures_since(
                self.request.since
            )
        wants_failures = (
            self.arguments.last_failed or self.arguments.failed_first
        ) and not self.request.failed
        need_failures, need_durations = [], []
        for cell in self.cells:
            if wants_failures and cell.name not in self.earlier.failures:
                need_failures.append(cell)
            if (
                any(suite.may_be_split for suite in cell.suites)
                and cell.name not in self.earlier.milliseconds
            ):
                need_durations.append(cell)

        wanted: set[tuple[str, str]] = set()
        for cell in need_failures + need_durations:
            wanted.update((cell.name, suite.name) for suite in cell.suites)
        last, gpu_memory = last_results(results, wanted)

        for cell in need_failures:
            self.earlier.failures[cell.name] = failures_in(last.get(cell.name, {}))
        for cell in need_durations:
            if cell.name in gpu_memory:
                self.earlier.gpu_memory[cell.name] = gpu_memory[cell.name]
            durations = self.earlier.milliseconds[cell.name] = {}
            for suite in cell.suites:
                if suite.may_be_split:
                    durations[suite.name] = _durations(last, cell, suite)

    def narrow_to_failures(self) -> None:
        """Leaves out the cells that `--failed` or `--lf` has no test for, and for `--failed` such suites too."""
        if not (self.request.failed or self.arguments.last_failed):
            return
        cells = []
        for cell in self.cells:
            failures = self.earlier.failures.get(cell.name, {})
            failed_suites = tuple(suite for suite in cell.suites if suite.name in failures)
            if self.request.failed:
                if failed_suites:
                    cells.append(replace(cell, suites=failed_suites))
            elif failed_suites:
                # It keeps all its suites, for the case that none of the failed tests is there any more.
                cells.append(_in_one_shard(cell))
            elif self.arguments.without_failures == "all":
                cells.append(cell)
        if not cells:
            raise NothingToDoError("No test failed in the selected cells and suites.", Exit.OK)
        self.cells = cells

    def manifest(self, cells: Sequence[Cell]) -> Manifest:
        """Returns the manifest of an attempt at some of the cells.

        Resuming with fewer cells keeps the others, and what they found.
        """
        if self.continues:
            manifest = self.continues.model_copy(update={"attempt": self.continues.attempt + 1})
        else:
            manifest = Manifest()
        planned = {cell.name: cell for cell in manifest.cells}
        for cell in cells:
            planned[cell.name] = PlannedCell(
                name=cell.name,
                axes=dict(cell.axes),
                values=dict(cell.values),
                allow_failure=bool(cell.changes.allow_failure),
                shards=cell.shards,
            )
        manifest.cells = list(planned.values())
        manifest.request = self.request
        manifest.axes = sorted(set().union(*(cell.axes for cell in self.matrix.cells)))
        projects = [cell.project.name for cell in self.matrix.cells if cell.project]
        manifest.project = projects[0] if projects else self.root.name
        manifest.signatures = [dict(signature) for signature in self.matrix.signatures]
        manifest.plan = manifest.plan or manifest.id
        # It follows from the plan, so that an id means the same test in all of its jobs.
        manifest.hash_seed = manifest.hash_seed or random.Random(manifest.plan).randrange(1, _MOST_HASH_SEEDS)
        return manifest


def select_work(matrix: Matrix, request: RunRequest) -> Work:
    """Returns what a request selects. Raises UsageError if it names what the matrix does not have.

    It first takes the secrets out of the request, which is stored and printed.
    """
    mask_request(request, matrix.cells[0])
    suites = _chosen_suites(matrix, request.suites)

    root = SourceRoots.of(matrix).root
    cwd = matrix.folder.relative_to(root).as_posix()
    arguments = Arguments.of(request.pytest_args, matrix, root)
    arguments.check(is_live=request.single)
    for test in arguments.tests:
        if not any(Arguments(tests=(test,)).targets(suite, cwd) for suite in suites):
            raise UsageError(f"{test!r} is in no selected suite. Give its path from {root}.")
    wanted = {suite.name for suite in suites if arguments.targets(suite, cwd)}

    selected = select(matrix.cells, request.selectors)
    if request.pairwise:
        selected = pairwise(selected)
    cells = []
    dropped: set[str] = set()
    for cell in selected:
        dropped |= {suite.name for suite in cell.suites} - wanted
        narrowed = replace(cell, suites=tuple(suite for suite in cell.suites if suite.name in wanted))
        if request.single:  # Its output is live, so it runs one process at a time.
            narrowed = _in_one_shard(narrowed)
        if request.overrides:
            narrowed = with_overrides(narrowed, matrix, request.overrides)
        cells.append(narrowed)
    left_out = [suite.name for suite in suites if suite.name in dropped]
    return Work(request, matrix, cells, arguments, root, left_out)


def prepare_run(matrix: Matrix, options: RunOptions, folder: Path | None) -> tuple[Work, Engine]:
    """Returns the work that a command line asks for, and its engine. `folder` is the run's, if that is known.

    What is not said again stays as the earlier attempt, or the plan, had it.
    """
    continues = _manifest_to_continue(options, folder)
    before = continues.request if continues else RunRequest()
    request = before.model_copy(update=options.given.model_dump(include=options.given.model_fields_set))
    if options.shuffle_with_any_seed and request.shuffle is None:
        request.shuffle = random.randrange(10**6)
    choice = options.engine.or_as_before(EngineChoice(request.engine, request.python))

    earlier = EarlierResults()
    if options.given.failed:
        if continues:
            raise UsageError("--failed starts a new run, so it cannot go with --resume or --plan. Drop one.")
        earlier, before = _latest_failures(options.results)
        choice = options.engine.or_as_recorded(EngineChoice(before.engine, before.python))
        _carry_over(before, request, matrix)
    elif options.plan:
        earlier = EarlierResults.read(options.plan)
        if folder:
            earlier.shards = EarlierResults.read(folder).shards
    elif continues and folder:
        earlier = EarlierResults.read(folder)

    if options.with_words:
        packages = functools.partial(_packages_of_cells, matrix, request, choice)
        request.overrides = parse_overrides(options.with_words, matrix, packages)
    work = select_work(matrix, request)
    work.earlier, work.continues = earlier, continues
    # A job goes by its plan alone, so that its shard fits those of the other jobs.
    if not (continues and continues.job):
        work.recall(options.results)
    for name in work.left_out:
        notify(f"The suite {name} is left out, since the arguments select none of its tests.")
    work.narrow_to_failures()
    _warn_of_lost_files(work)

    engine = choice.open(matrix.cells[0].base)
    if not engine.needs_locks:
        check_engine(factors_of(request.overrides), engine.name)
    request.engine, request.python = engine.name, engine.python
    return work, engine


def _packages_of_cells(matrix: Matrix, request: RunRequest, choice: EngineChoice) -> set[str]:
    """Returns the names of the packages in the selected cells. It locks those cells, as the run would."""
    engine = choice.open(matrix.cells[0].base)
    if not engine.needs_locks:
        return set(engine.installed_versions())
    images = image_targets(matrix, engine.host().platform)
    targets = images.of(select(matrix.cells, request.selectors))
    locks = lock_images(matrix, images, targets, locked=request.locked or request.strict)
    names: set[str] = set()
    for image in locks.images.values():
        names.update(image.lock.pins)
    return names


def _chosen_suites(matrix: Matrix, names: Sequence[str]) -> list[Suite]:
    """Returns the suites that `--suite` names, or else all."""
    suites = {suite.name: suite for suite in suites_of(matrix)}
    for name in names:
        if name not in suites:
            raise UsageError(f"--suite: no cell has a suite {name!r}. {suggest(name, suites)}")
    return [suites[name] for name in names or suites]


def _in_one_shard(cell: Cell) -> Cell:
    return replace(
        cell, suites=tuple(replace(suite, shards=1, has_auto_shards=False) for suite in cell.suites)
    )


def _durations(last: dict[str, dict[str, Results]], cell: Cell, suite: Suite) -> dict[str, int]:
    """Returns how long a suite's tests last took in a cell, or if it has not run them, in another cell."""
    for by_suite in (last.get(cell.name, {}), *last.values()):
        if by_suite.get(suite.name):
            return milliseconds_of(by_suite[suite.name])
    return {}


def _warn_of_lost_files(work: Work) -> None:
    for cell in work.cells:
        if any(suite.artifacts for suite in cell.suites):
            return
    for option in work.arguments.options_that_write:
        notify(
            f"Warning: {option} writes inside each cell. To keep that, list it under the suite's `artifacts`."
        )


def _manifest_to_continue(options: RunOptions, folder: Path | None) -> Manifest | None:
    """Returns the manifest that a run continues: an earlier attempt's, or one for its job of a plan."""
    if folder:
        earlier = store.earlier_run(folder, resume=options.resume)
        if plan_file.is_plan(folder):
            raise UsageError(
                f"{folder} is a plan of several jobs. Use `submit --resume`, or name a job's own folder."
            )
        if earlier:
            return earlier
    if options.plan and options.job:
        return _manifest_of_job(options.plan, options.job)
    if options.plan or options.job:
        raise UsageError("--plan and --job go together. `benchgrid plan --out DIR` lists the jobs.")
    return None


def _manifest_of_job(folder: Path, name: str) -> Manifest:
    """Returns a manifest for a job of a plan, as if from an attempt before its first."""
    plan = plan_file.read_plan(folder)
    whole = store.read_manifest(folder)
    job = plan.job(name)
    attempt = os.environ.get("GITHUB_RUN_ATTEMPT", "")
    return Manifest(
        plan=whole.plan,
        job=name,
        jobs=plan.cells_by_job,
        shards=job.shards,
        attempt=int(attempt) - 1 if attempt.isdigit() else 0,
        request=whole.request.model_copy(update={"selectors": job.cells, "pairwise": False}),
        cells=[cell for cell in whole.cells if cell.name not in plan.left_out],
    )


def _latest_failures(results: Path) -> tuple[EarlierResults, RunRequest]:
    """Returns what failed in the latest run, and that run's request. Raises NothingToDoError if nothing failed."""
    run = store.latest(results)
    if not run:
        raise UsageError(f"--failed: there is no run in {results}. Run the matrix first.")
    grid = load([run])
    failures = {cell.name: failures_in(cell.results) for cell in grid.cells if cell.failing}
    if failures:
        return EarlierResults(failures=failures), store.read_manifest(run).request
    if grid.exit_code is Exit.INCOMPLETE:
        raise NothingToDoError(
            f"No test failed in {run}, but it is incomplete. Use --resume.", Exit.INCOMPLETE
        )
    raise NothingToDoError(f"No test failed in {run}.", Exit.OK)


def _carry_over(before: RunRequest, request: RunRequest, matrix: Matrix) -> None:
    """Gives a request for the failed tests what it takes to run them as before, unless it says otherwise."""
    request.emulate |= before.emulate
    request.overrides = request.overrides or before.overrides
    if not request.pytest_args:
        arguments = Arguments.of(before.pytest_args, matrix, SourceRoots.of(matrix).root)
        request.pytest_args = list(arguments.options)

"""Makes a trial of one test from a set-up, runs it within a time budget, and stores its result."""

import contextlib
import copy
import functools
import os
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from benchgrid.axes.base import EMULATED, TF32_SIMULATED, Fit
from benchgrid.causes.checkouts import Checkouts
from benchgrid.causes.search.sampling import CannotRunError, OutOfTimeError
from benchgrid.engines.choose import EngineChoice
from benchgrid.engines.protocol import Build, Engine
from benchgrid.errors import BenchgridError, CancelledError, EngineError, LockError, UsageError
from benchgrid.factors import kinds
from benchgrid.factors.kind import Draft, Resolved
from benchgrid.factors.kinds.machine import ENGINE
from benchgrid.factors.kinds.package import releases_in
from benchgrid.factors.overrides import check_engine
from benchgrid.factors.setup import Difference, Factor, Setup, Value, difference
from benchgrid.files import write_atomically
from benchgrid.frameworks.base import NoCapError
from benchgrid.images.derived import DerivedImages
from benchgrid.images.lock import Image
from benchgrid.images.single_package import Wheels
from benchgrid.matrix.cell import Cell, Driver, Matrix, Suite
from benchgrid.notices import show_progress
from benchgrid.probe.protocol.execution import Execution
from benchgrid.probe.protocol.facts import Facts
from benchgrid.probe.protocol.ids import TestId, file_of, twin_on_cpu
from benchgrid.probe.protocol.messages import Json, Message
from benchgrid.probe.protocol.requests import IMPORTED_FILE
from benchgrid.probe.redaction import HIDDEN
from benchgrid.results import journal, store
from benchgrid.results.model import CellResult
from benchgrid.run import secrets
from benchgrid.run.executor import Executor, TrialResult
from benchgrid.run.pool import run_each
from benchgrid.run.sources import pytest_settings
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.tasks import fit_for
from benchgrid.run.trial import Cache, Trial

_LONGEST_REASON = 400


class TrialRunner:
    """Turns set-ups into trials of one test, and runs them.

    Each result is stored in a journal, so that a command which is given again repeats no trial.
    """

    def __init__(
        self, matrix: Matrix, executor: Executor, folder: Path, stand_ins: Collection[str] = ()
    ) -> None:
        self.matrix, self.executor = matrix, executor
        self.build = Build(folder / "build.log", executor.cancel, show_progress)
        self.checkouts = Checkouts(matrix, executor.snapshot)
        self.processes = 0
        """How many results it has given, stored ones too."""
        self._folder = folder
        self._stand_ins = frozenset({EMULATED, TF32_SIMULATED, *stand_ins})
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / ".gitignore", "*\n")
        platform = executor.engine.host().platform
        self._images = DerivedImages(matrix, platform, folder / store.IMAGES, _runs_around(folder))
        self._facts: dict[str, Facts] = {}
        self._resolved: dict[Setup, Resolved] = {}
        self._engines: dict[tuple[str, str | None], Engine] = {}
        self._executors: dict[tuple[str, str, str], Executor] = {}

    @functools.cached_property
    def _results(self) -> dict[str, TrialResult]:
        return _read_results(self._folder)

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Sets the time budget. Past it, the trial under way is stopped, and raises OutOfTimeError."""
        timer = threading.Timer(seconds, self.executor.cancel.request)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def has_sources_of(self, record: CellResult) -> bool:
        """Checks whether its trials have the same sources as a stored cell had."""
        return self.executor.snapshot.digest == record.origin.get("sources")

    def for_sources(self, matrix: Matrix, snapshot: Snapshot) -> "TrialRunner":
        """Returns a runner for a copy of the project, which shares this one's results, cores and time budget."""
        other = TrialRunner(matrix, self.executor.for_sources(snapshot), self._folder, self._stand_ins)
        other._results = self._results
        return other

    # From a set-up to a trial.

    def nearest_cell(self, setup: Setup) -> Cell:
        """Returns the cell of the matrix from which a set-up differs in the fewest axes."""
        axes = {factor.name: value for factor, value in setup.of_kind("axis").items()}
        return min(self.matrix.cells, key=lambda cell: len(difference(cell.values, axes)))

    def resolve(self, setup: Setup) -> Resolved:
        """Applies a set-up to the nearest cell, and locks its image. Raises CannotRunError."""
        if setup not in self._resolved:
            attempts = max(kind.attempts for kind in kinds.kinds_in(setup))
            for attempt in range(attempts):
                try:
                    self._resolved[setup] = self._resolve(setup, attempt)
                    break
                except LockError as error:
                    reason = " ".join(str(error).split())[:_LONGEST_REASON]
            else:
                raise CannotRunError(reason)
        return self._resolved[setup]

    def differences(self, passing: Setup, failing: Setup) -> list[Difference]:
        """Returns the factors that two set-ups state differently, each with the value that it has in both."""
        found = []
        for factor in sorted({**passing, **failing}, key=lambda factor: factor.kind):
            values = self.value_of(factor, passing), self.value_of(factor, failing)
            if values[0] != values[1]:
                found.append(Difference(factor, *values))
        return found

    def engine_of(self, setup: Setup) -> Engine:
        return self._executor(self.resolve(setup).draft).engine if ENGINE in setup else self.executor.engine

    def value_of(self, factor: Factor, setup: Setup) -> Value:
        if factor in setup:
            return setup[factor]
        return kinds.kind_of(factor).value_of(factor, self.resolve(setup))

    def trial(self, setup: Setup, *tests: TestId) -> Trial:
        """Returns the trial that runs some tests once in a set-up, in a process of their own."""
        draft = self.resolve(setup).draft
        whole = self._whole_suite(setup)
        order = [*draft.order, *tests]
        if draft.has_cpu_ids:
            order = list(map(twin_on_cpu, order))
        if whole.driver is Driver.PYTEST:
            whole = replace(whole, arguments=(*whole.arguments, "--maxfail=0"))
        files = tuple(sorted({file_of(id) for id in order}))
        return replace(
            whole,
            targets=self._targets_for(whole, files),
            tests=tuple(id for id in order if whole.driver.is_test(id)),
            files=files,
            repeat=draft.repeat,
        )

    def whole_trial(self, setup: Setup, files: Sequence[TestId] = ()) -> Trial:
        """Returns the trial that runs all of a set-up's suite in its own order, or all of some of its files."""
        whole = self._whole_suite(setup)
        if whole.driver is not Driver.PYTEST:
            return replace(whole, select=tuple(files))
        whole = replace(whole, arguments=(*whole.arguments, "--maxfail=0"), in_one_process=False)
        if not files:
            return whole
        return replace(whole, targets=self._targets_for(whole, files), files=tuple(files))

    def _targets_for(self, whole: Trial, files: Sequence[TestId]) -> tuple[str, ...]:
        """Returns a suite's paths without the tests of other files, which pytest would not find in this trial."""
        kept = []
        for target in whole.targets:
            path = self.matrix.folder / file_of(target)
            is_elsewhere = path.is_file() and os.path.relpath(path, self.executor.snapshot.root) not in files
            if not ("::" in target and is_elsewhere):
                kept.append(target)
        return tuple(kept) or whole.targets or self._paths_of(files)

    def _paths_of(self, files: Sequence[TestId]) -> tuple[str, ...]:
        """Names some files to pytest where no matrix has a suite, since they may lie outside its `testpaths`.

        pytest imports any file that it is given, and an id may be a stranger's, so all must look like tests.
        """
        snapshot = self.executor.snapshot
        paths = [snapshot.root / file for file in files]
        for path in paths:
            is_ours = path.is_file() and path.resolve().is_relative_to(snapshot.root.resolve())
            if not (is_ours and pytest_settings.matches(path, ["test_*.py", "*_test.py"])):
                return ()
        return tuple(f"./{os.path.relpath(path, self.matrix.folder)}" for path in paths)

    def _resolve(self, setup: Setup, attempt: int) -> Resolved:
        cell = self.nearest_cell(setup)
        draft = Draft(
            self.matrix,
            cell,
            Suite(""),
            attempt=attempt,
            masked=functools.partial(secrets.masked, cell=cell),
            matrix_at=self.checkouts.matrix_at,
            image_of=functools.partial(self._image, engine=self.executor.engine),
            fetch=functools.partial(self._fetch, cell),
        )
        kinds.apply(setup, draft)
        # The cell's other suites may need more GPUs.
        draft.cell = replace(draft.cell, suites=(draft.suite,))
        executor = self._executor(draft)
        if not executor.engine.needs_locks:
            with _as_search_errors():
                check_engine(setup, executor.engine.name)
        image = self._image(draft.cell, executor.engine)
        trial = self._trial_of(draft, image)

        passed = secrets.passed_variables(draft.cell).keys() - set(draft.not_passed)
        variables = dict.fromkeys(executor.private_variables(draft.cell), HIDDEN)
        variables |= trial.variables
        variables |= dict.fromkeys(passed, HIDDEN)
        has_gpu = bool(trial.placement.fit.gpus)
        engine = executor.engine
        draft.engine, draft.python = engine.name, engine.python
        packages = dict(engine.installed_versions())
        for name, release in releases_in(image).items():
            packages[name] = release.version
        for name, wheel in trial.placement.fetched.items():
            packages[name] = wheel.version
        machine = executor.machine(draft.cell)
        return Resolved(
            draft,
            image,
            variables,
            passed,
            has_gpu,
            engine.host(),
            machine,
            packages,
            engine.isolates,
            engine.wheels,
        )

    def _fetch(self, cell: Cell, name: str, version: str, fingerprint: str) -> Path:
        engine = self.executor.engine
        wheels = engine.wheels
        if self.can_contain(cell):
            wheels = Wheels.for_container(cell.values["python"], engine.host().platform)
        if not wheels:
            raise CannotRunError("its engine has only the packages of its lock")
        return wheels.fetch_again(name, version, fingerprint)

    def can_contain(self, cell: Cell) -> bool:
        """Checks whether a cell could run a stranger's package, with no network and no secret in its reach."""
        return self.executor.engine.isolates and not (cell.network or secrets.passed_variables(cell))

    def _image(self, cell: Cell, engine: Engine) -> Image | None:
        platform = self._fit(cell, engine, None).platform
        if engine.needs_locks:
            return self._images.image(cell, platform)
        return None

    def _fit(self, cell: Cell, engine: Engine, image: Image | None) -> Fit:
        fit = fit_for(cell, engine, self._stand_ins, image)
        if fit.reason:
            raise CannotRunError(fit.reason)
        return fit

    def _whole_suite(self, setup: Setup) -> Trial:
        resolved = self.resolve(setup)
        return self._trial_of(resolved.draft, resolved.image)

    def _trial_of(self, draft: Draft, image: Image | None) -> Trial:
        executor = self._executor(draft)
        with _as_search_errors():
            placement = executor.place(draft.cell, self._fit(draft.cell, executor.engine, image), image)
        trial = executor.trial(placement, draft.suite)
        trial = replace(trial, not_passed=tuple(draft.not_passed), in_one_process=True)
        self._executors[_key_of_executor(trial)] = executor
        return trial

    def _executor(self, draft: Draft) -> Executor:
        """Returns an executor for a draft's sources and engine. All share the cores, and stop together."""
        executor = copy.copy(self.executor)
        if draft.commit:
            executor.snapshot = self.checkouts.snapshot_at(draft.commit)
        key = draft.engine or executor.engine.name, draft.python
        if (draft.engine or draft.python) and key != (executor.engine.name, executor.engine.python):
            if key not in self._engines:
                with _as_search_errors():
                    self._engines[key] = EngineChoice(*key).open(draft.cell.base)
            executor.engine = self._engines[key]
        return executor

    # Running trials.

    def run(self, trial: Trial, title: str) -> TrialResult:
        """Returns a trial's stored result, or else runs it and stores that. Raises CannotRunError."""
        if _key(trial) not in self._results:
            self._store(trial, title, self.execute(trial))
        self.processes += 1
        return self._results[_key(trial)]

    def run_together(self, trials: Sequence[tuple[Trial, str]], width: int) -> list[TrialResult | None]:
        """Does the same for several trials with their titles, so many at once. Gives None for one that cannot run."""
        made = {}

        def run_one(trial: Trial) -> None:
            # A trial without a result is run again by itself, and the error is raised then.
            with contextlib.suppress(CannotRunError, OutOfTimeError):
                made[trial.digest] = self.execute(trial)

        wanted = {trial.digest: trial for trial, _ in trials if _key(trial) not in self._results}
        run_each(
            [functools.partial(run_one, trial) for trial in wanted.values()], width, self.executor.cancel
        )
        results = []
        for trial, title in trials:
            if trial.digest in made:
                self._store(trial, title, made.pop(trial.digest))
            results.append(self._results.get(_key(trial)))
        self.processes += len(results) - results.count(None)
        return results

    def execute(self, trial: Trial, exchange: Path | None = None) -> TrialResult:
        """Runs a trial now, and does not store its result. Raises CannotRunError."""
        # An instrument that exchanges files rewrites the tests in its own way, as `gauge` does. A package that was
        # added to an image may be a stranger's, and must leave nothing for a later trial.
        has_addition = trial.placement.image and "added" in trial.machine
        if trial.driver is Driver.PYTEST and not (exchange or has_addition or "gauge" in trial.instruments):
            trial = replace(trial, caches=(Cache.BYTECODE,))
        with _as_search_errors():
            self.executor.cancel.check()
            return self._executors[_key_of_executor(trial)].execute(trial, self.build, exchange)

    def collect(self, setup: Setup, files: Sequence[TestId] = ()) -> list[TestId]:
        """Returns the ids of a suite's tests, or of some files'. One that cannot be imported stands for its tests."""
        whole = self.whole_trial(setup, files) if files else self._whole_suite(setup)
        result = self.run(replace(whole, collects_only=True), "the list of tests")
        if result.broken_claim:
            raise CannotRunError(result.broken_claim)
        return [execution.id for execution in result.executions] + list(result.collected or ())

    def observe(self, setup: Setup) -> Facts:
        """Returns what a run would record of a set-up. Raises CannotRunError."""
        trial = self._whole_suite(setup)
        if trial.digest not in self._facts:
            with _as_search_errors():
                self._facts[trial.digest] = self._executors[_key_of_executor(trial)].observe(
                    trial, self.build
                )
        return self._facts[trial.digest]

    def imported_packages(self, setup: Setup, test: TestId) -> set[str]:
        """Returns the packages from which a test's process imports anything. Raises CannotRunError."""
        trial = self.trial(setup, test)
        self.processes += 1
        with tempfile.TemporaryDirectory(prefix="benchgrid-") as folder:
            self.execute(replace(trial, instruments=(*trial.instruments, "imports")), Path(folder))
            file = Path(folder, IMPORTED_FILE)
            return set(file.read_text().split()) if file.exists() else set()

    def _store(self, trial: Trial, title: str, result: TrialResult) -> None:
        self._results[_key(trial)] = result
        journal.append(self._folder, StoredTrial(_key(trial), title, trial.describe(), result))


@contextlib.contextmanager
def open_trial_runner(
    matrix: Matrix, engine: Engine, folder: Path, stand_ins: Collection[str] = ()
) -> Iterator[TrialRunner]:
    """Gives a runner for the sources as they are now, which stores its trials in a folder."""
    with contextlib.closing(Snapshot(matrix)) as snapshot:
        runner = TrialRunner(matrix, Executor(engine, snapshot), folder, stand_ins)
        try:
            with contextlib.closing(runner.checkouts):
                yield runner
        except CannotRunError as error:
            raise BenchgridError(f"the cell cannot run here: {error}") from error


@dataclass
class StoredTrial(Message):
    """A trial and its result, as one line of the journal."""

    KIND = "trial"

    key: str
    setup: str
    trial: Json
    result: TrialResult

    def to_json(self) -> Json:
        executions = [execution.to_json() for execution in self.result.executions]
        return {**super().to_json(), "result": {**vars(self.result), "executions": executions}}

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        result = fields["result"]
        executions = [Execution.from_json(execution) for execution in result["executions"]]
        stored = TrialResult(executions, result["collected"], result["error"], result["broken_claim"])
        return cls(fields["key"], fields["setup"], fields["trial"], stored)


def _read_results(folder: Path) -> dict[str, TrialResult]:
    results = {}
    with journal.reporting_damage(folder):
        for fields in journal.read_objects(folder):
            if fields["event"] == StoredTrial.KIND:
                stored = StoredTrial.from_json(fields)
                results[stored.key] = stored.result
    return results


def _key(trial: Trial) -> str:
    return trial.digest[:20]


def _key_of_executor(trial: Trial) -> tuple[str, str, str]:
    # The hash of the private variables covers the interpreter.
    return trial.sources, trial.placement.engine, trial.private_variables


def _runs_around(folder: Path) -> list[Path]:
    """Returns the runs that may hold a lock, the newest first.

    For `why` they are the run and its jobs. For `bisect` they are all the stored runs, and may be none.
    """
    runs = store.find_runs(folder.parent)
    return sorted(runs, key=lambda run: (run / store.MANIFEST).stat().st_mtime, reverse=True)


@contextlib.contextmanager
def _as_search_errors() -> Iterator[None]:
    """Turns the executor's errors into those that a search expects. Neither is stored, as it may not recur."""
    try:
        yield
    except CancelledError as error:
        raise OutOfTimeError from error
    except (EngineError, NoCapError, UsageError) as error:
        raise CannotRunError(str(error).partition(" The log ends")[0]) from error

"""Makes trials of one test from set-ups, and runs them within a time budget."""

import contextlib
import functools
import operator
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.axes.base import EMULATED, TF32_SIMULATED, Fit
from benchgrid.causes.checkouts import Checkouts
from benchgrid.causes.evidence import Evidence
from benchgrid.causes.search.sampling import CannotRunError, OutOfTimeError
from benchgrid.causes.setups import Setup
from benchgrid.causes.side_by_side import SideBySide
from benchgrid.causes.trial_cache import TrialCache
from benchgrid.causes.trial_images import TrialImages
from benchgrid.engines.protocol import Build, Engine
from benchgrid.errors import BenchgridError, CancelledError, EngineError
from benchgrid.files import write_atomically
from benchgrid.frameworks.base import NoCapError
from benchgrid.images.lock import Image, Pins
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.cell import Cell, Driver, Matrix, Suite
from benchgrid.probe.protocol.ids import TestId, file_of
from benchgrid.run.executor import Executor, TrialResult
from benchgrid.run.pool import run_each
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.tasks import fit_for
from benchgrid.run.trial import Trial


class TrialRunner:
    def __init__(
        self,
        matrix: Matrix,
        executor: Executor,
        folder: Path,
        notify: Callable[[str], None],
        stand_ins: Collection[str] = (),
    ) -> None:
        self.matrix, self.executor, self.notify = matrix, executor, notify
        self.build = Build(folder / "build.log", executor.cancel, notify)
        self.runs = self.processes = 0
        self._stand_ins = frozenset({EMULATED, TF32_SIMULATED, *stand_ins})
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / ".gitignore", "*\n")
        self._images = TrialImages(matrix, executor.engine.host().platform, folder / "images")
        self._cache = TrialCache(folder)
        self.side_by_side = SideBySide(executor, self.execute)
        self._executors = {executor.snapshot.digest: executor}
        """By the digest of their sources."""
        self.checkouts = Checkouts(matrix, executor.snapshot)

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

    def setup_of(self, cell: Cell, suite: Suite) -> Setup:
        """Returns the set-up of a matrix's cell. Those derived from it prefer its versions."""
        setup = Setup(cell.name, cell, suite)
        return replace(setup, preferred=self.pins(setup))

    def fit(self, setup: Setup, image: Image | None = None) -> Fit:
        fitted = fit_for(setup.cell_of_suite, self.executor.engine, self._stand_ins, image)
        if fitted.reason:
            raise CannotRunError(fitted.reason)
        return fitted

    def image(self, setup: Setup) -> Image | None:
        recipe = Recipe.of(setup.cell, self.fit(setup).platform)
        return self._images.image(recipe, setup.preferred) if self.executor.engine.needs_locks else None

    def pins(self, setup: Setup) -> Pins:
        image = self.image(setup)
        return image.lock.pins if image else {}

    def trial(self, setup: Setup, order: Sequence[TestId], repeat: int = 1) -> Trial:
        """Returns the trial that imports the files in an order, and runs the tests in it in one process."""
        whole = self._whole_suite(setup)
        options = ["--maxfail=0"] if whole.driver is Driver.PYTEST else []
        return replace(
            whole,
            arguments=(*whole.arguments, *options),
            tests=tuple(filter(whole.driver.is_test, order)),
            files=tuple(sorted(set(map(file_of, order)))),
            repeat=repeat,
        )

    def sample(
        self, setup: Setup, test: TestId, runs: int, *, first: Sequence[TestId] = (), fresh: bool = True
    ) -> Evidence:
        """Makes further runs of a test after the ids in `first`, each in a new process or all in one."""
        processes = runs if fresh or first else 1
        trial = self.trial(setup, [*first, test], runs // processes)
        made = []
        for left in range(processes, 0, -1):
            if not self._cache.unused(trial) and self.side_by_side.accepts(trial):
                self._run_ahead([(trial, setup.title)] * min(left, self.side_by_side.width(trial)), test)
            made.append(self.run(trial, test, setup.title))
        return functools.reduce(operator.add, made)

    def build_ahead(self, setups: Sequence[Callable[[], Setup]]) -> None:
        """Builds the environments of some set-ups side by side. What goes wrong is left for their trials to meet."""
        solving = threading.Lock()

        def build(make: Callable[[], Setup]) -> None:
            with contextlib.suppress(CannotRunError, BenchgridError):
                with solving:
                    image = self.image(make())
                with self.executor.engine.prepare(image, self.build):
                    pass

        builds = [functools.partial(build, make) for make in setups]
        run_each(builds, self.executor.budget.jobs, self.executor.cancel)

    def look_ahead(self, setups: Sequence[Setup], test: TestId) -> None:
        """Runs a test once in each of some set-ups, if they may run side by side. `sample` then uses the results."""
        wanted = []
        for setup in setups:
            with contextlib.suppress(CannotRunError):
                trial = self.trial(setup, [test])
                if not self._cache.unused(trial) and self.side_by_side.accepts(trial):
                    wanted.append((trial, setup.title))
        if len(wanted) > 1:
            self.notify(f"trying {len(wanted)} set-ups side by side")
        self._run_ahead(wanted, test)

    def speculate(self, trials: Sequence[tuple[Trial, str]], test: TestId) -> list[Evidence | None]:
        """Runs trials side by side, unless they have stored results. Gives None for one that says nothing."""
        chosen = []
        for trial, title in trials:
            speculative = replace(trial, is_speculative=True)
            chosen.append((next(filter(self._cache.unused, [speculative, trial]), speculative), title))
        titles = {trial.digest: title for trial, title in chosen}
        if wanted := [trial for trial, _ in chosen if not self._cache.unused(trial)]:
            if len(wanted) > self.side_by_side.width(wanted[-1]):
                self.notify(f"trying {len(wanted)} set-ups side by side")
            for trial, result in self.side_by_side.run_unchecked(wanted):
                self._cache.add(trial, titles[trial.digest], result)

        def stored(trial: Trial, title: str) -> Evidence | None:
            with contextlib.suppress(CannotRunError):
                return self.run(trial, test, title) if self._cache.unused(trial) else None
            return None

        return [stored(*each) for each in chosen]

    def run(self, trial: Trial, test: TestId, title: str, exchange: Path | None = None) -> Evidence:
        """Runs a trial once more, and returns what became of a test in it. Raises CannotRunError.

        With a folder to exchange, the result is not stored, since that folder is not.
        """
        alone = functools.partial(self.side_by_side.run_alone, test=test)
        result = self.execute(trial, exchange) if exchange else self._cache.result_of(trial, title, alone)
        self.processes += 1
        evidence = Evidence.of(test, trial, result)
        self.runs += evidence.count.runs
        return evidence

    def collect(self, setup: Setup) -> list[TestId]:
        """Returns the ids of a suite's tests. A file that cannot be imported stands for its tests."""
        trial = replace(self._whole_suite(setup), collects_only=True)
        result = self._cache.result_of(trial, setup.title, self.execute)
        self.processes += 1
        if result.broken_claim:
            raise CannotRunError(result.broken_claim)
        return [*(execution.id for execution in result.executions), *(result.collected or ())]

    def execute(self, trial: Trial, exchange: Path | None = None) -> TrialResult:
        """Runs a trial now, and does not store its result. Raises CannotRunError."""
        with _as_search_errors():
            self.executor.cancel.check()
            return self._executors[trial.sources].execute(trial, self.build, exchange)

    def _run_ahead(self, trials: Sequence[tuple[Trial, str]], test: TestId) -> None:
        """Runs several trials side by side, and stores their results under the titles of their set-ups."""
        if len(trials) > 1:
            titles = {trial.digest: title for trial, title in trials}
            for trial, result in self.side_by_side.run([trial for trial, _ in trials], test):
                self._cache.add(trial, titles[trial.digest], result)

    def _whole_suite(self, setup: Setup) -> Trial:
        with _as_search_errors():
            image = self.image(setup)
            placement = self.executor.place(setup.cell_of_suite, self.fit(setup, image), image)
        executor = self.executor.for_sources(setup.sources) if setup.sources else self.executor
        trial = executor.trial(placement, setup.suite)
        self._executors.setdefault(trial.sources, executor)
        return replace(trial, not_passed=setup.not_passed, in_one_process=True)


@contextlib.contextmanager
def open_trial_runner(
    matrix: Matrix,
    engine: Engine,
    folder: Path,
    notify: Callable[[str], None],
    stand_ins: Collection[str] = (),
) -> Iterator[TrialRunner]:
    """Gives a runner for the sources as they are now, which stores its trials in a folder."""
    with contextlib.closing(Snapshot(matrix)) as snapshot:
        runner = TrialRunner(matrix, Executor(engine, snapshot), folder, notify, stand_ins)
        try:
            with contextlib.closing(runner.checkouts):
                yield runner
        except CannotRunError as error:
            raise BenchgridError(f"the cell cannot run here: {error}") from error


@contextlib.contextmanager
def _as_search_errors() -> Iterator[None]:
    """Turns the executor's errors into those that a search expects. Neither is stored, as it may not recur."""
    try:
        yield
    except CancelledError as error:
        raise OutOfTimeError from error
    except (EngineError, NoCapError) as error:
        raise CannotRunError(str(error).partition(" The log ends")[0]) from error

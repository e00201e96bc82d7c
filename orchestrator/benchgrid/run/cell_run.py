"""Takes a cell or a shard from its image to its last execution, less what an earlier attempt has done."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.engines.protocol import Build
from benchgrid.errors import BenchgridError, CancelledError
from benchgrid.files import digest
from benchgrid.frameworks.base import NoCapError
from benchgrid.matrix.cell import Driver, Suite
from benchgrid.probe.protocol.execution import Execution
from benchgrid.probe.protocol.requests import HASH_SEED, Shard
from benchgrid.results import journal
from benchgrid.results.earlier import EarlierResults
from benchgrid.results.events import (
    AttemptBegan,
    AttemptEnded,
    CellError,
    CellUnavailable,
    ExpectedFailure,
    JournalEvent,
    Noted,
    Origin,
)
from benchgrid.results.store import RunRequest
from benchgrid.run import fingerprints
from benchgrid.run.arguments import Arguments
from benchgrid.run.executor import Executor
from benchgrid.run.listener import CellFinished, Listener, WriteFailed
from benchgrid.run.progress import CellProgress
from benchgrid.run.recall import suites_to_run, with_failures
from benchgrid.run.recorder import CellRecorder
from benchgrid.run.running_cell import RunningCell
from benchgrid.run.secrets import redactor_for
from benchgrid.run.suite_run import SuiteRun
from benchgrid.run.tasks import Task
from benchgrid.run.trial import Cache, Placement, Trial


@dataclass(frozen=True)
class RunContext:
    """What the cells of one run share."""

    folder: Path
    executor: Executor
    request: RunRequest
    arguments: Arguments
    hash_seed: int | None
    listener: Listener
    earlier: EarlierResults


class CellRun:
    """One attempt at one cell."""

    def __init__(self, task: Task, context: RunContext) -> None:
        self._task, self._cell = task, task.cell
        self._context, self._executor, self._request = context, context.executor, context.request
        self._recorder = CellRecorder(context.folder, task, context.listener)
        self._earlier: list[JournalEvent] = []
        """The events of earlier attempts, since the cell's trials last changed."""
        self._origin = fingerprints.origin_of(task.cell, task.image, None, self._executor.snapshot)
        self._fingerprint = digest(self._origin)
        self._has_begun = False
        self._failures = context.earlier.failures.get(task.cell.name, {})
        """What has failed in each suite, for `--failed`, `--lf` and `--ff`."""
        self.is_stored = True
        """Whether all its events could be written."""

    def run(self) -> None:
        started = time.monotonic()
        try:
            with self._recorder.opened():
                self._attempt()
                if self._has_begun:
                    self._recorder.record(AttemptEnded(round(time.monotonic() - started, 2)))
        except CancelledError:
            pass
        except OSError as error:
            self.is_stored = False
            self._recorder.broadcast(
                WriteFailed(f"cannot write to {self._recorder.folder}: {error.strerror}.")
            )
        finally:
            self._recorder.broadcast(CellFinished())

    def _attempt(self) -> None:
        try:
            self._earlier = journal.current_events(self._recorder.folder)
            if self._task.failure:
                self._fail(self._task.failure)
            else:
                self._execute(self._executor.place(self._cell, self._task.fit, self._task.image))
        except CancelledError:
            raise
        except NoCapError as error:
            self._fail(CellUnavailable(str(error)))
        except (BenchgridError, OSError) as error:
            self._fail(CellError(str(error)))

    def _execute(self, placement: Placement) -> None:
        recorder = self._recorder
        self._fall_back_as_before(placement)
        trials = self._first_trials(placement)
        self._take_up_earlier_work(placement, trials)
        if recorder.progress.has_ended_well and not self._unfinished() and self._expects_the_same():
            return
        build = Build(recorder.folder / "build.log", self._executor.cancel, recorder.set_status)
        has_pytest = any(suite.driver is Driver.PYTEST for suite in self._task.suites)
        caches = (Cache.BYTECODE,) if has_pytest else ()
        with self._executor.open(
            placement, build, caches=caches, on_built=self._begin, set_status=recorder.set_status
        ) as cell:
            if not self._check_claims(cell, trials):
                return
            runs = [self._run_suite(cell, suite, trials[suite.name]) for suite in self._unfinished()]
            if self._may_fall_back and len(runs) == len(trials) and all(run.selects_none for run in runs):
                self._failures = {}
                trials = self._first_trials(placement)
                self._fingerprint, recorder.progress = self._fingerprint_of(trials), CellProgress()
                self._begin()
                recorder.record(Noted("--lf found none of the tests that had failed, so all were run"))
                if not self._check_claims(cell, trials):
                    return
                for suite in self._suites:
                    self._run_suite(cell, suite, trials[suite.name])
            timed = [
                suite for suite in self._unfinished() if recorder.progress.suites[suite.name].has_benchmarks
            ]
            if not timed:
                return
            recorder.set_status("waiting to have the machine to itself")
            with cell.alone_on_machine():
                for suite in timed:
                    self._run_suite(
                        cell, suite, replace(trials[suite.name], defers_benchmarks=False, caches=())
                    )

    @property
    def _suites(self) -> list[Suite]:
        return suites_to_run(self._task.suites, self._failures, self._context.arguments.habits)

    @property
    def _may_fall_back(self) -> bool:
        """Whether `--lf` has narrowed the cell. As in pytest, it runs all if it finds none of those tests."""
        has_failures = any(suite.name in self._failures for suite in self._task.suites)
        return has_failures and bool(self._context.arguments.habits.last_failed) and not self._request.failed

    def _first_trials(self, placement: Placement) -> dict[str, Trial]:
        return {suite.name: self._first_trial(placement, suite) for suite in self._suites}

    def _fingerprint_of(self, trials: Mapping[str, Trial]) -> str:
        return fingerprints.fingerprint(self._cell, trials, self._request)

    def _first_trial(self, placement: Placement, suite: Suite) -> Trial:
        """Returns a suite's trial. With `--fresh` it is the first repeat's, and there is one for each."""
        request = self._request
        # With repeats, the compile cache would hide a failure at compile time.
        keeps_compiled = self._cell.compile_cache and request.repeat == 1
        trial = self._executor.trial(placement, suite, self._context.arguments)
        has_own_seed = {**self._executor.private_variables(self._cell), **trial.variables}.get(HASH_SEED)
        habits, earlier = self._context.arguments.habits, self._context.earlier
        trial = with_failures(trial, self._failures.get(suite.name, []), habits, request)
        if habits.debugger and suite.driver is Driver.PYTEST:
            trial = replace(trial, arguments=(*trial.arguments, *habits.debugger), in_one_process=True)
        if self._task.shard and suite.shards > 1:
            durations = earlier.milliseconds.get(self._cell.name, {}).get(suite.name, {})
            trial = replace(
                trial, shard=Shard(number=self._task.shard, count=suite.shards, milliseconds=durations)
            )
        return replace(
            trial,
            hash_seed=None if has_own_seed else self._context.hash_seed,
            expected=tuple(each["test"] for each in self._expected_failures()),
            repeat=1 if request.fresh else request.repeat,
            shuffle=request.shuffle,
            defers_benchmarks=True,
            caches=(Cache.BYTECODE, Cache.COMPILED) if keeps_compiled else (Cache.BYTECODE,),
        )

    def _take_up_earlier_work(self, placement: Placement, trials: Mapping[str, Trial]) -> None:
        """Goes on from the earlier attempts' executions, if those are of the same trials."""
        environment, snapshot = placement.environment.name, self._executor.snapshot
        self._origin = fingerprints.origin_of(self._cell, placement.image, environment, snapshot)
        self._fingerprint = self._fingerprint_of(trials)
        released = fingerprints.fingerprint_of_first_release(placement, self._origin, self._request)
        earlier, progress = self._earlier_attempt(), CellProgress(self._earlier)
        if not earlier or _without_suffix(earlier.fingerprint) not in (self._fingerprint, released):
            if any(isinstance(event, Execution) for event in self._earlier):
                self._recorder.set_status(
                    "starting over: its image, sources, arguments or variables have changed"
                )
        elif any(suite.has_unsaved_coverage for suite in progress.suites.values()):
            self._recorder.set_status("starting over: the coverage of its earlier tests was lost")
            self._fingerprint += f":{uuid.uuid4().hex[:8]}"  # A new fingerprint discards the earlier events.
        else:
            self._fingerprint = earlier.fingerprint or self._fingerprint
            self._recorder.progress = progress

    def _fall_back_as_before(self, placement: Placement) -> None:
        """Goes on with all the tests, if that is what `--lf` came to in the attempt before."""
        if self._may_fall_back and (earlier := self._earlier_attempt()):
            failures, self._failures = self._failures, {}
            if _without_suffix(earlier.fingerprint) != self._fingerprint_of(self._first_trials(placement)):
                self._failures = failures

    def _fail(self, event: JournalEvent) -> None:
        if not self._has_begun:
            earlier = self._earlier_attempt()
            # A cell that cannot start now takes nothing from the results that it has for these sources.
            if earlier and earlier.fingerprint and _same_sources(earlier.origin, self._origin):
                self._fingerprint = earlier.fingerprint
            self._begin()
        self._recorder.record(event)

    def _begin(self) -> None:
        self._has_begun = True
        self._recorder.record(
            AttemptBegan(
                self._fingerprint,
                self._executor.engine.name,
                self._origin,
                stand_ins=list(self._task.fit.stand_ins),
                notes=[*self._task.notes, *self._notes_on_left_out()],
                expect=self._expected_failures(),
                rerun=list(self._task.rerun),
            )
        )

    def _notes_on_left_out(self) -> list[str]:
        left_out = [suite.name for suite in self._task.suites if suite not in self._suites]
        return [f"--lf left out the suite {name}, in which nothing had failed" for name in left_out]

    def _check_claims(self, cell: RunningCell, trials: Mapping[str, Trial]) -> bool:
        """Checks the cell under each set of variables and GPUs that its suites use, and returns whether to run them."""
        self._recorder.set_status("checking its claims")
        for trial in {
            digest([trial.variables, trial.gpu_count]): trial for trial in trials.values()
        }.values():
            check = cell.check(trial)
            for event in check.events:
                self._recorder.record(event)
            if not check.is_confirmed:
                return not check.reason
        return True

    def _run_suite(self, cell: RunningCell, suite: Suite, trial: Trial) -> SuiteRun:
        run = SuiteRun(suite, cell, self._recorder, self._request, self._context.arguments)
        run.run(trial)
        return run

    def _unfinished(self) -> list[Suite]:
        progress = self._recorder.progress.suites
        return [suite for suite in self._suites if not progress[suite.name].is_complete(self._request.repeat)]

    def _earlier_attempt(self) -> AttemptBegan | None:
        return next((event for event in reversed(self._earlier) if isinstance(event, AttemptBegan)), None)

    def _expects_the_same(self) -> bool:
        earlier = self._earlier_attempt()
        return earlier is not None and earlier.expect == self._expected_failures()

    def _expected_failures(self) -> list[ExpectedFailure]:
        """Returns the cell's `expect`, with any secret in a pattern written as it is in test ids."""
        redactor = redactor_for(self._cell)
        return [
            ExpectedFailure(test=redactor.test_id(each.test), reason=each.reason)
            for each in self._cell.expectations
        ]


def _without_suffix(fingerprint: str | None) -> str:
    return (fingerprint or "").partition(":")[0]


def _same_sources(one: Origin, other: Origin) -> bool:
    return (one.get("sources"), one.get("passed")) == (other.get("sources"), other.get("passed"))

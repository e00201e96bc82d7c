"""Takes a cell or a shard from its image to its last execution, less what an earlier attempt has done."""

import contextlib
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from benchgrid.engines.protocol import Build
from benchgrid.errors import BenchgridError, CancelledError, EngineError
from benchgrid.files import digest, remove_tree
from benchgrid.findings.signatures import may_lack_gpu_memory
from benchgrid.frameworks.base import NoCapError
from benchgrid.matrix.cell import Driver, Suite
from benchgrid.probe.protocol.events import (
    Collected,
    ConsoleText,
    CoverageWritten,
    DebuggerUsed,
    LiveText,
    SuiteEnded,
)
from benchgrid.probe.protocol.execution import FAILING, Execution, Outcome
from benchgrid.results import coverage_data, journal
from benchgrid.results.events import (
    AttemptBegan,
    AttemptEnded,
    CellError,
    CellUnavailable,
    JournalEvent,
    Noted,
    Origin,
    TrialBegan,
)
from benchgrid.run.cards import CONTEXT_MEMORY
from benchgrid.run.connection import Checkpoint
from benchgrid.run.executor import Executor
from benchgrid.run.recorder import CellFinished, CellRecorder, WriteFailed
from benchgrid.run.request import Work
from benchgrid.run.resuming import CellProgress, fingerprint, origin_of
from benchgrid.run.running_cell import RunningCell
from benchgrid.run.tasks import Task, make_trial, suites_to_run
from benchgrid.run.trial import Cache, Placement, Trial

_NO_TESTS = "pytest collected no tests. Check its path, and that its files are named test_*.py."
_REFUSED_BY_GITHUB = re.compile(r'[":<>|*?\r\n]')


class _CrowdedOutError(Exception):
    """Says what has run out of memory while other shards may have held that."""

    def __init__(self, what: str, *, is_on_gpu: bool) -> None:
        super().__init__(what)
        self.is_on_gpu = is_on_gpu


class CellRun:
    """One attempt at one task."""

    def __init__(self, task: Task, work: Work, executor: Executor, recorder: CellRecorder) -> None:
        self._task, self._work, self._executor, self._recorder = task, work, executor, recorder
        self._earlier_attempt: AttemptBegan | None = None
        self._origin = origin_of(task.cell, task.image, None, executor.snapshot)
        self._fingerprint = digest(self._origin)
        """Identifies the work. Until there are trials to identify it by, the origin stands for them."""
        self._has_begun = False
        self._shares_card, self._shares_host = bool(task.shard), True
        self._notes: list[str] = []
        self.is_stored = True
        """Whether all its events could be written."""

    def run(self) -> None:
        """Runs the task, and records all that comes of it, errors too."""
        recorder, started = self._recorder, time.monotonic()
        try:
            with recorder.opened():
                self._attempt()
                if self._has_begun:
                    recorder.record(AttemptEnded(round(time.monotonic() - started, 2)))
        except CancelledError:
            pass
        except OSError as error:
            self.is_stored = False
            recorder.broadcast(WriteFailed(f"cannot write to {recorder.folder}: {error.strerror}."))
        finally:
            recorder.broadcast(CellFinished())

    def _attempt(self) -> None:
        task = self._task
        try:
            earlier_events = journal.current_events(self._recorder.folder)
            for event in earlier_events:
                if isinstance(event, AttemptBegan):
                    self._earlier_attempt = event
            if task.failure:
                self._fail(task.failure)
                return
            placement = self._executor.place(task.cell, task.fit, task.image)
            self._fall_back_as_before(placement)
            trials = self._first_trials(self._task, placement)
            self._take_up(earlier_events, placement, trials)
            if not self._is_finished():
                self._execute_until_it_counts(placement, trials)
        except CancelledError:
            raise
        except NoCapError as error:
            self._fail(CellUnavailable(str(error)))
        except (BenchgridError, OSError) as error:
            self._fail(CellError(str(error)))

    def _execute_until_it_counts(self, placement: Placement, trials: Mapping[str, Trial]) -> None:
        """Runs a shard beside the others, and again by itself if it runs out of memory there.

        It starts over, since a test may need those before it, and may also be short of memory because of them.
        """
        while True:
            try:
                self._execute(placement, trials)
                return
            except _CrowdedOutError as error:
                self._shares_card = False
                self._shares_host &= error.is_on_gpu
                self._notes.append(f"a shard was run again alone, since beside the others {error}")
            self._recorder.set_status(f"starting over: {self._notes[-1]}")
            trials = self._first_trials(self._task, placement)
            self._discard_events(trials)
            self._recorder.progress = CellProgress()
            self._begin()

    def _execute(self, placement: Placement, trials: Mapping[str, Trial]) -> None:
        """Starts the cell, checks its claims, and runs what is left of its suites, with the benchmarks last."""
        recorder = self._recorder
        build = Build(recorder.folder / "build.log", self._executor.cancel, recorder.set_status)
        has_pytest = any(suite.driver is Driver.PYTEST for suite in self._task.suites)
        caches = (Cache.BYTECODE,) if has_pytest else ()
        size = self._work.earlier.gpu_memory.get(self._task.cell.name, CONTEXT_MEMORY)
        with self._executor.open(
            placement,
            build,
            caches=caches,
            gpu_memory=size if self._shares_card else None,
            need=None if self._shares_host else self._executor.budget.everything,
            on_built=self._begin,
            set_status=recorder.set_status,
        ) as cell:
            if not self._check_claims(cell, trials):
                return
            empty_suites = self._run_suites(cell, trials)
            if self._may_fall_back and empty_suites == len(trials):
                trials = self._fall_back(placement)
                if not self._check_claims(cell, trials):
                    return
                self._run_suites(cell, trials)
            self._run_benchmarks(cell, trials)

    def _check_claims(self, cell: RunningCell, trials: Mapping[str, Trial]) -> bool:
        """Checks the cell under each set of variables and GPUs that its suites use. Returns whether to run them."""
        self._recorder.set_status("checking its claims")
        distinct = {digest([trial.variables, trial.gpu_count]): trial for trial in trials.values()}
        for trial in distinct.values():
            check = cell.check(trial)
            # Short of memory, a framework may fail to start, or fall back to the CPU.
            if not check.is_confirmed and cell.seat.had_company:
                raise _CrowdedOutError("its first computation failed", is_on_gpu=True)
            for event in check.events:
                self._recorder.record(event)
            if not check.is_confirmed:
                return not check.reason
        return True

    def _run_suites(self, cell: RunningCell, trials: Mapping[str, Trial]) -> int:
        """Runs the unfinished suites, and returns how many had none of the tests that their trials ask for."""
        empty_suites = 0
        for suite in self._unfinished_suites():
            run = SuiteRun(suite, self._work, cell, self._recorder, shares_host=self._may_lack_host_memory)
            run.run(trials[suite.name])
            if run.selects_none:
                empty_suites += 1
        return empty_suites

    @property
    def _may_lack_host_memory(self) -> bool:
        """Whether other shards can leave it short. With a limit of its own, a cell has that much set aside."""
        task, budget = self._task, self._executor.budget
        return bool(task.shard and self._shares_host and budget.jobs > 1 and not task.cell.memory)

    def _run_benchmarks(self, cell: RunningCell, trials: Mapping[str, Trial]) -> None:
        """Runs the benchmarks that the suites have left, once no other cell is running."""
        progress = self._recorder.progress.suites
        timed = [suite for suite in self._unfinished_suites() if progress[suite.name].has_benchmarks]
        if not timed:
            return
        self._recorder.set_status("waiting to have the machine to itself")
        with cell.alone_on_machine():
            for suite in timed:
                trial = replace(trials[suite.name], defers_benchmarks=False, caches=())
                SuiteRun(suite, self._work, cell, self._recorder).run(trial)

    def _first_trials(self, task: Task, placement: Placement) -> dict[str, Trial]:
        trials = {}
        for suite in suites_to_run(self._work, task):
            trials[suite.name] = make_trial(self._work, task, suite, placement, self._executor)
        return trials

    def _begin(self) -> None:
        """Records the start of this attempt."""
        task = self._task
        notes = [*task.standing_notes, *task.notes, *self._notes]
        to_run = suites_to_run(self._work, task)
        for suite in task.suites:
            if suite not in to_run:
                notes.append(f"--lf left out the suite {suite.name}, in which nothing had failed")
        self._has_begun = True
        self._recorder.record(
            AttemptBegan(
                self._fingerprint,
                self._executor.engine.name,
                self._origin,
                stand_ins=list(task.fit.stand_ins),
                notes=notes,
                standing_notes=len(task.standing_notes),
                expect=task.expected_failures,
                rerun=list(task.rerun),
                is_narrowed=self._work.narrows(task.cell),
            )
        )

    def _fail(self, event: JournalEvent) -> None:
        """Records why the cell cannot run, or cannot go on."""
        if not self._has_begun:
            earlier = self._earlier_attempt
            # A cell that cannot start now takes nothing from the results that it has for these sources.
            if earlier and earlier.fingerprint and _same_sources(earlier.origin, self._origin):
                self._fingerprint = earlier.fingerprint
            self._begin()
        self._recorder.record(event)

    # Going on from an earlier attempt.

    def _take_up(self, events: list[JournalEvent], placement: Placement, trials: Mapping[str, Trial]) -> None:
        """Goes on from the earlier attempts' events if those are of the same trials, and else starts over."""
        cell, snapshot = self._task.cell, self._executor.snapshot
        self._origin = origin_of(cell, placement.image, placement.environment.name, snapshot)
        self._origin["machine"] = self._executor.machine(cell)
        self._fingerprint = self._fingerprint_of(trials)
        earlier, progress = self._earlier_attempt, CellProgress(events)
        if not (earlier and _is_attempt_at(earlier, self._fingerprint)):
            if any(isinstance(event, Execution) for event in events):
                self._recorder.set_status(
                    "starting over: its image, sources, arguments or variables have changed"
                )
        elif any(suite.has_unsaved_coverage for suite in progress.suites.values()):
            self._recorder.set_status("starting over: the coverage of its earlier tests was lost")
            self._discard_events(trials)
        else:
            self._fingerprint = earlier.fingerprint or self._fingerprint
            self._recorder.progress = progress

    def _discard_events(self, trials: Mapping[str, Trial]) -> None:
        """Takes a new fingerprint, so that the next attempt goes on from none of the events so far."""
        self._fingerprint = f"{self._fingerprint_of(trials)}:{uuid.uuid4().hex[:8]}"

    def _fingerprint_of(self, trials: Mapping[str, Trial]) -> str:
        return fingerprint(self._task.cell, trials, self._work.request.repeat)

    def _is_finished(self) -> bool:
        """Checks whether the earlier attempts have left nothing to run, and nothing new to record."""
        earlier = self._earlier_attempt
        if not (earlier and self._recorder.progress.has_ended_well) or self._unfinished_suites():
            return False
        return earlier.expect == self._task.expected_failures

    def _unfinished_suites(self) -> list[Suite]:
        progress, repeat = self._recorder.progress.suites, self._work.request.repeat
        suites = suites_to_run(self._work, self._task)
        return [suite for suite in suites if not progress[suite.name].is_complete(repeat)]

    # As in pytest, `--lf` falls back to all the tests if it finds none of those that had failed.

    @property
    def _may_fall_back(self) -> bool:
        """Whether `--lf` has narrowed the cell to the tests that had failed."""
        if self._work.request.failed or not self._work.arguments.last_failed:
            return False
        return any(suite.name in self._task.failed_before for suite in self._task.suites)

    def _fall_back(self, placement: Placement) -> dict[str, Trial]:
        """Begins the attempt again with all the tests, and returns their trials."""
        self._task = replace(self._task, failed_before={})
        trials = self._first_trials(self._task, placement)
        self._fingerprint = self._fingerprint_of(trials)
        self._recorder.progress = CellProgress()
        self._begin()
        self._recorder.record(Noted("--lf found none of the tests that had failed, so all were run"))
        return trials

    def _fall_back_as_before(self, placement: Placement) -> None:
        """Goes on with all the tests, if that is what `--lf` came to in the attempt before."""
        if self._may_fall_back and self._earlier_attempt:
            whole = replace(self._task, failed_before={})
            trials = self._first_trials(whole, placement)
            if _is_attempt_at(self._earlier_attempt, self._fingerprint_of(trials)):
                self._task = whole


def _is_attempt_at(attempt: AttemptBegan, work_fingerprint: str) -> bool:
    """Checks whether an attempt had a fingerprint, leaving aside the suffix that one gets by starting over."""
    return (attempt.fingerprint or "").partition(":")[0] == work_fingerprint


def _rename_for_upload(folder: Path) -> None:
    """Writes `a:b` as `a%3Ab` in the names beneath a folder. For one such name, GitHub would refuse all the results."""
    for path in sorted(folder.rglob("*"), reverse=True):  # A folder comes after what is in it.
        name = _REFUSED_BY_GITHUB.sub(lambda character: f"%{ord(character[0]):02X}", path.name)
        if name != path.name:
            remove_tree(path.with_name(name))  # An earlier attempt may have left it.
            path.rename(path.with_name(name))


def _same_sources(one: Origin, other: Origin) -> bool:
    return one.get("sources") == other.get("sources") and one.get("passed") == other.get("passed")


class SuiteRun:
    """Runs what is left of one suite in a cell, and records each event as it arrives."""

    def __init__(
        self,
        suite: Suite,
        work: Work,
        cell: RunningCell,
        recorder: CellRecorder,
        *,
        shares_host: bool = False,
    ) -> None:
        self._suite, self._work, self._cell, self._recorder = suite, work, cell, recorder
        self._shares_host = shares_host
        self._progress = recorder.progress.suites[suite.name]
        self._coverage_folder = recorder.folder / coverage_data.FOLDER
        self.selects_none = False
        """Whether the suite turned out to have no test that its trial asks for, and nothing else to report."""

    def run(self, first_trial: Trial) -> None:
        self._recorder.set_status(f"running {self._suite.name}")
        for trial, checkpoint in self._trials_left(first_trial):
            ending = self._run_trial(trial, self._with_stored_coverage(checkpoint))
            if ending.error or ending.stopped or not self._progress.collected:
                break
        self._fetch_artifacts()

    def _trials_left(self, first: Trial) -> Iterator[tuple[Trial, Checkpoint]]:
        """Yields the one trial, or with `--fresh` a trial for each repeat, each with the next seeds."""
        request, progress = self._work.request, self._progress
        if not request.fresh:
            yield first, progress.checkpoint()
            return
        for earlier_repeats in range(request.repeat):
            is_done = progress.collected and progress.has_run(earlier_repeats + 1)
            # The last repeat is always started, so that the suite gets its end.
            if is_done and earlier_repeats + 1 < request.repeat:
                continue
            trial = replace(first, is_repeated=request.repeat > 1)
            if first.shuffle is not None:
                trial = replace(trial, shuffle=first.shuffle + earlier_repeats)
            if first.hash_seed:
                trial = replace(trial, hash_seed=first.hash_seed + earlier_repeats)
            yield trial, progress.checkpoint_of_repeat(earlier_repeats)

    def _run_trial(self, trial: Trial, checkpoint: Checkpoint) -> SuiteEnded:
        recorder = self._recorder
        recorder.record(TrialBegan(self._suite.name, trial.describe()))
        earlier_processes = recorder.progress.processes
        deselected, ending = 0, SuiteEnded()
        with self._keeping_coverage() as coverage_files:
            for event in self._cell.run(trial, checkpoint, live=self._work.request.single):
                match event:
                    case Execution():
                        self._check_not_crowded_out(event)
                        event.process += earlier_processes
                        recorder.record(event)
                    case LiveText():
                        recorder.broadcast(event)
                    case ConsoleText(text):
                        recorder.log_console(text)
                    case DebuggerUsed(wants_input):
                        if wants_input:
                            self._cell.connection.pass_on_typing()
                    case CoverageWritten(file):
                        coverage_files.add(file)
                    case Collected():
                        deselected += event.deselected
                        self.selects_none = event.selects_none
                        recorder.record(event)
                    case SuiteEnded():
                        ending = event
                    case _:
                        recorder.record(event)
        is_narrowed = bool(deselected or trial.only or self._work.arguments.ignores_files)
        self._record_ending(ending, is_narrowed)
        return ending

    def _check_not_crowded_out(self, execution: Execution) -> None:
        if execution.outcome is Outcome.OOM and self._shares_host:
            raise _CrowdedOutError(f"{execution.id} ran out of memory", is_on_gpu=False)
        if self._cell.seat.had_company and execution.outcome in FAILING and may_lack_gpu_memory(execution):
            raise _CrowdedOutError(f"{execution.id} ran out of GPU memory", is_on_gpu=True)

    def _record_ending(self, ending: SuiteEnded, is_narrowed: bool) -> None:
        """Records the end of a trial. Having no tests is an error, unless the user has narrowed the suite."""
        name, progress = self._suite.name, self._progress
        if progress.done or ending.error:
            self.selects_none = False
        if self.selects_none and is_narrowed:
            self._recorder.record(Noted(f"no test of the suite {name} was selected"))
        if not (ending.error or progress.collected or progress.done or is_narrowed):
            ending.error = _NO_TESTS
        if ending.error:
            self._recorder.record(CellError(f"suite {name}: {ending.error}"))
        self._recorder.record(ending)

    def _fetch_artifacts(self) -> None:
        folder = self._recorder.folder / "artifacts" / self._suite.name
        for path in self._suite.artifacts:
            withheld = self._cell.connection.fetch(path, (folder / path).parent)
            for name, reason in withheld.items():
                self._recorder.record(
                    Noted(f"the artifact {Path(path).parent / name} was withheld: {reason}")
                )
        if os.environ.get("GITHUB_ACTIONS"):
            _rename_for_upload(folder)

    def _with_stored_coverage(self, checkpoint: Checkpoint) -> Checkpoint:
        """Gives a trial that is taken up in its middle the coverage of the tests that it has run already."""
        if not checkpoint.done:
            return checkpoint
        stored = [self._coverage_folder / name for name in self._progress.coverage_files]
        return replace(checkpoint, coverage_files=stored)

    @contextlib.contextmanager
    def _keeping_coverage(self) -> Iterator[set[str]]:
        """Yields a set for the sandbox's data files, and stores those at the end, even of an interrupted trial."""
        files: set[str] = set()
        try:
            yield files
        except CancelledError:
            with contextlib.suppress(EngineError):
                self._keep_coverage(files)
            raise
        self._keep_coverage(files)

    def _keep_coverage(self, files: Iterable[str]) -> None:
        for file in sorted(files):
            name = f"{self._suite.name}-{uuid.uuid4().hex[:8]}.sqlite"
            if self._cell.connection.fetch_coverage(file, self._coverage_folder / name):
                self._recorder.record(CoverageWritten(name))

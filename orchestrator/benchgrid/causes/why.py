"""Finds the cause of a failure: it follows the leads, the likeliest first, and minimises what each one finds."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid.causes import elsewhere, leads
from benchgrid.causes.answer import Answer
from benchgrid.causes.command import command_for
from benchgrid.causes.conclusions import RuledOut, Untested
from benchgrid.causes.failure import NoFailureError, RecordedFailure, find_failure
from benchgrid.causes.leads.base import QUICK_SECONDS, AfterCause, Behaviour, Case, Lead, Likelihood, Proposal
from benchgrid.causes.leads.chance import fills, has_arrays, hash_seeds_so_far
from benchgrid.causes.leaked_state import find_leaked_state
from benchgrid.causes.minimise import Minimiser
from benchgrid.causes.oracle import Oracle, Pair
from benchgrid.causes.search.sampling import CannotRunError, OutOfTimeError, SamplingPolicy
from benchgrid.causes.stored_cause import stored_cause, stored_json
from benchgrid.causes.trials import TrialRunner, open_trial_runner
from benchgrid.engines.choose import EngineChoice
from benchgrid.errors import UsageError
from benchgrid.factors.kinds.argument import arguments
from benchgrid.factors.kinds.fill import FILL
from benchgrid.factors.kinds.gpu import ON_CPU
from benchgrid.factors.setup import Factor, Setup, Value
from benchgrid.files import write_atomically
from benchgrid.matrix.cell import Matrix
from benchgrid.notices import notify, show_progress
from benchgrid.probe.protocol.execution import DEATHS, IDLE
from benchgrid.probe.protocol.ids import TestId, twin_on_cpu
from benchgrid.results import answers
from benchgrid.results.events import Verdict
from benchgrid.results.model import CellResult, TestKey

_ROUNDS_OF_FILLS = 6


@dataclass(frozen=True)
class FailureQuery:
    """How the user named a failure."""

    matrix: Matrix
    runs: Sequence[Path]
    """Where to look for it, the newest first."""
    test: str
    selectors: Sequence[str]
    engine: EngineChoice
    hunts: bool = False
    """Whether a test that has passed will do, to be made to fail."""
    arguments: Sequence[str] = ()
    """For a run from elsewhere, the arguments for pytest that the user vouches for."""
    named: Mapping[Factor, Value] = field(default_factory=dict)
    """For such a run, what the user adds to its set-up with `--with`."""


@contextlib.contextmanager
def open_failure(query: FailureQuery) -> Iterator[tuple[RecordedFailure, Oracle]]:
    """Finds a failure in the stored runs, and gives the oracle that runs its test as that run did."""
    failure = _failure_meant(query)
    if failure.folder != query.runs[0]:
        notify(
            f"Starting from {_short(failure.folder)}, in which it {'ran' if failure.is_hunt else 'failed'}."
        )
    with open_runner(query, failure.folder, [failure.record]) as runner:
        failure = as_seen_from_here(failure, query, runner)
        yield failure, oracle_for(failure, runner)


@contextlib.contextmanager
def open_runner(
    query: FailureQuery, run: Path, records: Sequence[CellResult], *, warns: bool = True
) -> Iterator[TrialRunner]:
    """Gives a runner for experiments on some cells of a run, with the engine that the first had."""
    first = records[0]
    choice = query.engine
    if not first.request.is_packed:
        choice = choice.or_as_recorded(EngineChoice(first.engine, first.request.python))
    (cell,) = [cell for cell in query.matrix.cells if cell.name == first.name]
    stand_ins = set().union(*(record.stand_ins for record in records if not record.request.is_packed))
    with open_trial_runner(query.matrix, choice.open(cell.base), run / answers.FOLDER, stand_ins) as runner:
        if warns and first.request.is_packed:
            if warning := elsewhere.about_other_sources(first.origin, runner.executor.snapshot):
                notify(f"Warning: {warning}")
        elif warns and not runner.has_sources_of(first):
            notify(
                "Warning: the sources have changed since that run. The experiments use them as they are now."
            )
        yield runner


def as_seen_from_here(failure: RecordedFailure, query: FailureQuery, runner: TrialRunner) -> RecordedFailure:
    """Gives a failure from another machine our own set-up to start from."""
    if not elsewhere.is_from_elsewhere(failure.record, failure.test, failure.cell, runner.executor.engine):
        if query.arguments or query.named:
            raise UsageError("--with and pytest's arguments are for a run from a file. Give them to `run`.")
        return failure
    ours = elsewhere.our_setup(failure.cell, failure.suite.name, runner)
    ours |= arguments(query.arguments)
    if _runs_only_as_twin(failure.test, ours, runner):
        notify(f"{failure.test} does not run here, so {twin_on_cpu(failure.test)} stands in for it.")
        ours |= ON_CPU
    return replace(failure, ours=ours, named=query.named)


def _runs_only_as_twin(test: TestId, setup: Setup, runner: TrialRunner) -> bool:
    """Checks whether a test whose id names a GPU is absent here or skipped, and its twin on the CPU is not."""
    twin = twin_on_cpu(test)
    if twin == test:
        return False
    try:
        result = runner.run(runner.trial(setup, test, twin), "the test and its twin")
    except CannotRunError:
        return False
    return [each.id for each in result.executions if each.outcome not in IDLE] == [twin]


def oracle_for(failure: RecordedFailure, runner: TrialRunner) -> Oracle:
    oracle = Oracle(runner, failure.test, failure.setup, failure.modes, failure.hash_seed)
    oracle.suspects_chance = failure.count.is_mixed
    return oracle


def _failure_meant(query: FailureQuery) -> RecordedFailure:
    """Returns a failure from the stored runs, or else a pass from which a hunt has found one."""
    try:
        return find_failure(query.matrix, query.runs, query.test, query.selectors, hunts=query.hunts)
    except NoFailureError:
        with contextlib.suppress(NoFailureError):
            hunted = find_failure(query.matrix, query.runs, query.test, query.selectors, hunts=True)
            if stored_cause(hunted):
                return hunted
        raise


def _short(folder: Path) -> Path:
    if folder.is_relative_to(Path.cwd()):
        return folder.relative_to(Path.cwd())
    return folder


def why(query: FailureQuery, seconds: float, single_command: Callable[[str], list[str]]) -> Answer:
    """Investigates a failure within a time budget, and stores the answer for `repro` and `trace`.

    `single_command` gives the start of the command that runs one cell.
    """
    with open_failure(query) as (failure, oracle):
        if failure.is_hunt:
            notify(f"What makes {failure.test} fail in {failure.cell.name}?")
        else:
            notify(f"Why does {failure.test} fail in {failure.cell.name}?")
        investigation = Investigation(failure, oracle, leads.LEADS)
        with oracle.runner.within(seconds):
            investigation.run()
        answer = investigation.answer()
        store_answer(answer, single_command)
    return answer


def store_answer(answer: Answer, single_command: Callable[[str], list[str]]) -> None:
    """Finishes an answer, and stores it. It takes over the trace of an earlier answer with the same cause."""
    answer.command = command_for(answer, single_command(answer.failure.cell.name))
    earlier = stored_json(answer.failure)
    if earlier.get("test") == answer.failure.test and earlier.get("setups") == answer.setups_to_store():
        answer.take_over(earlier)
    write_answer(answer)


def write_answer(answer: Answer) -> None:
    write_atomically(answer.failure.file_about("why", ".json"), json.dumps(answer.to_stored(), indent=1))


class Investigation:
    """The search for the cause of one failure."""

    def __init__(self, failure: RecordedFailure, oracle: Oracle, all_leads: Sequence[Lead]) -> None:
        self._failure, self._oracle = failure, oracle
        self._leads, self._remaining = all_leads, list(all_leads)
        self._case = Case(failure, oracle, failure.setup)
        self._answer = Answer(failure, oracle, failure.setup, [failure.test])
        suspects = failure.clues.packages if failure.clues.points_to_a_release else []
        self._minimiser = Minimiser(oracle, failure.order.durations, suspects, self._answer.note)
        self._has_run_alone = self._has_measured = False

    def answer(self) -> Answer:
        """Returns what is known so far."""
        self._answer.take(self._minimiser.pairs, self._case.start)
        self._answer.rebuilt = self._case.rebuilt
        return self._answer

    @property
    def has_a_strong_lead(self) -> bool:
        """Whether the test has passed somewhere, has failed on another machine, or its failure points to a release."""
        failure = self._failure
        verdict = failure.record.verdict_on(TestKey(failure.suite.name, failure.test))
        has_passed = failure.passes or verdict is Verdict.BROKEN
        return bool(failure.clues.points_to_a_release or has_passed or failure.is_from_elsewhere)

    def run(self, least: Likelihood = Likelihood.REMOTE, others: Sequence[Answer] = ()) -> None:
        """Follows the leads that are at least so likely. It can be called again, to go on with the rest.

        `others` are the answers about the run's other failures.
        """
        answer = self._answer
        self._case.known = []
        for other in others:
            if other.failure.setup == self._failure.setup:
                self._case.known += other.cause
                self._oracle.names |= other.oracle.names
        self._oracle.runner.checkouts.test = self._failure.test
        try:
            with answer.counting_processes():
                if not self._find_cause(least):
                    return
                if self.answer().cause:
                    show_progress(f"So far: {answer.summary} The remaining runs look deeper.")
                    self._look_deeper()
            answer.is_complete = True
        except CannotRunError as error:
            answer.note(Untested(f"{self._failure.cell.name}, where it failed: {error}"))
            if self._failure.is_from_elsewhere:
                answer.note(Untested(elsewhere.what_else_it_may_take(self._failure.record)))
        except OutOfTimeError:
            answer.ran_out_of_time = True
            text = "the remaining experiments: the time ran out. The same command goes on from here"
            answer.note(Untested(text))

    def _repeats_to_try(self) -> int:
        failure = self._failure
        if failure.record.request.fresh:
            return 0
        if failure.count.is_mixed:
            return SamplingPolicy.for_count(failure.count).runs
        # A script or a command gets a new process for each run in any case.
        if failure.result.outcome in DEATHS or not failure.is_pytest_test:
            return 0
        return min(200, int(QUICK_SECONDS / failure.seconds_a_run))

    def _find_cause(self, least: Likelihood) -> bool:
        """Follows the likeliest lead, again and again, since each may show more of how the test behaves.

        Returns False if it has stopped short of leads that are too unlikely for now.
        """
        failure, oracle = self._failure, self._oracle
        if not oracle.count(failure.setup).runs:
            oracle.run(failure.setup)
        # A name that is missing once is missing every time, so its rate can wait until the likely leads are spent.
        is_plain = failure.clues.points_to_a_release and not failure.count.is_mixed
        if not (is_plain and oracle.count(failure.setup).always):
            self._run_alone_once()
        while not self.answer().cause:
            self._measure_once()
            if self.answer().cause:
                break
            lead = max(self._remaining, key=lambda lead: lead.likelihood(self._case), default=None)
            likelihood = lead.likelihood(self._case) if lead else Likelihood.NONE
            if Likelihood.NONE < likelihood < least:
                return False
            if likelihood < Likelihood.LIKELY and not self._has_run_alone:
                self._run_alone_once()
            elif lead and likelihood:
                self._remaining.remove(lead)
                self._follow(lead, self._add_to_cause, until_found=True)
            else:
                break
        return True

    def _run_alone_once(self) -> None:
        if not self._has_run_alone:
            self._oracle.measure_alone(self._failure.count, self._repeats_to_try())
        self._has_run_alone = True

    def _measure_once(self) -> None:
        """Measures the rate of a test that has failed by itself, which sizes the later experiments.

        That can take dozens of processes, so the one lead that needs no rate goes first.
        """
        behaviour, oracle = self._case.behaviour, self._oracle
        if behaviour is Behaviour.IS_FLAKY and not self._has_measured:
            self._follow(Lead(hash_seeds_so_far, {}), self._add_to_cause)
            if not self._minimiser.pairs:
                affordable = int(6 * QUICK_SECONDS / self._failure.seconds_a_run)
                oracle.measure_rate(max(50, min(10_000, affordable)))
            self._has_measured = True
        self._answer.has_measured = behaviour is Behaviour.IS_FLAKY or (
            behaviour is Behaviour.FAILS and self._has_run_alone
        )
        self._answer.has_fixed_hash_seed = self._case.fixed_hash_seed(self._failure.setup) is not None

    def _look_deeper(self) -> None:
        """Looks for the rest of a cause, for what its earlier tests leave behind, and for other cures."""
        # In a race, a change of timing alone can look like a cause.
        if self._answer.verdict == "concurrency":
            return
        for lead in self._leads:
            # A hunted test has passed everywhere, so that points nowhere.
            if lead.after_cause is AfterCause.MORE_OF_IT and not self._failure.is_hunt:
                self._follow(lead, self._add_to_cause)
        if self.answer().verdict == "order" and self._failure.is_pytest_test:
            self._find_state()
            if has_arrays(self._failure) and not (self._answer.state and self._answer.state.needed):
                self._check_for_garbage()
        for lead in self._leads:
            if lead.after_cause is AfterCause.CONDITIONS:
                self._follow(lead, self._add_condition)

    def _check_for_garbage(self) -> None:
        """Checks that the earlier tests do more than leave garbage in memory that the test never fills."""
        zeroed = self._case.start | {FILL: "zero"}
        try:
            evidence = self._oracle.run(zeroed)
            if evidence.failures and any(evidence.attachments("fill")):
                evidence = self._oracle.run(zeroed, 2)  # That failure may have been a flake's.
        except CannotRunError as error:
            self._answer.note(Untested(f"unfilled memory, in that order: {error}"))
            return
        if not (evidence.passes and any(evidence.attachments("fill"))):
            return
        known = list(self._minimiser.pairs)
        self._follow(Lead(functools.partial(fills, rounds=_ROUNDS_OF_FILLS), {}), self._add_to_cause)
        if len(self._minimiser.pairs) > len(known):
            del self._minimiser.pairs[: len(known)]
            self._answer.state = None
        else:
            text = "unfilled memory: it passed in that order with zeros, but no value made it fail"
            self._answer.note(Untested(text))

    def _find_state(self) -> None:
        failing = self._case.start
        if not self._oracle.count(failing).always:
            self._answer.note(Untested("what is left behind: it fails only at times in that order"))
            return
        try:
            self._answer.state = find_leaked_state(self._oracle, self._minimiser, failing)
        except CannotRunError as error:
            self._answer.note(Untested(f"what is left behind: {error}"))

    def _follow(self, lead: Lead, take: Callable[[Proposal], bool], *, until_found: bool = False) -> None:
        for proposal in lead.propose(self._case):
            if not isinstance(proposal, Proposal):
                self._answer.note(proposal)
                continue
            try:
                if take(proposal) and until_found:
                    return
            except CannotRunError as error:
                self._answer.note(Untested(f"{proposal.title}: {error}", proposal.has_passed_there))

    def _add_to_cause(self, proposal: Proposal) -> bool:
        """Adds the smallest difference that a proposal leads to, or else notes what it has shown."""
        search = self._search_for(proposal)
        if not search:
            return False
        pair = self._minimiser.add_hastily(search) if proposal.is_expected else None
        if not pair and self._flips(proposal):
            pair = self._minimiser.add(search)
            self._note_if_lost(proposal, pair)
        if not pair:
            return False
        if proposal.to_failing and not proposal.is_elsewhere:
            self._case.start = pair.failing
        for part in (pair, *self._minimiser.pairs):
            self._case.blamed.update(each.factor for each in part.differences)
        return True

    def _add_condition(self, proposal: Proposal) -> bool:
        search = self._search_for(proposal)
        if not (search and self._flips(proposal)):
            return False
        pair = search()
        self._note_if_lost(proposal, pair)
        if not pair:
            return False
        self._case.blamed.update(each.factor for each in pair.differences)
        cures = [self._oracle.trial(part.passing) for part in self._minimiser.pairs]
        if self._oracle.trial(pair.passing).digest not in [trial.digest for trial in cures]:
            self._answer.conditions.append(pair)
        return True

    def _search_for(self, proposal: Proposal) -> Callable[[], Pair | None] | None:
        """Returns the search for the fewest of a proposal's changes, unless it changes nothing."""
        start, other = proposal.start or self._case.start, proposal.setup
        passing, failing = (start, other) if proposal.to_failing else (other, start)
        differences = self._oracle.runner.differences(passing, failing)
        if not differences:
            return None
        self._check_not_overridden(start, other)
        if proposal.is_smallest:
            return functools.partial(self._oracle.pair, passing, failing, differences)
        if proposal.is_plainer:
            return functools.partial(self._minimiser.fewest, other, start, differences, to_failing=True)
        return functools.partial(
            self._minimiser.fewest, start, other, differences, to_failing=proposal.to_failing
        )

    def _flips(self, proposal: Proposal) -> bool:
        """Checks whether the test seems to behave otherwise in a proposal's set-up. If not, that is ruled out."""
        start = proposal.start or self._case.start
        if proposal.tries and not self._oracle.flips(
            start, proposal.setup, to_failing=proposal.to_failing, tries=proposal.tries
        ):
            self._rule_out(proposal)
            return False
        return True

    def _note_if_lost(self, proposal: Proposal, pair: Pair | None) -> None:
        if not pair and proposal.tries:
            verb = "failed" if proposal.to_failing else "passed"
            self._answer.note(Untested(f"{proposal.title}: it {verb} at first, but that did not hold up"))

    def _rule_out(self, proposal: Proposal) -> None:
        evidence = self._oracle.evidence(proposal.setup)
        is_only_a_condition = self._minimiser.pairs and not proposal.is_plainer
        if proposal.rules_out and evidence.failures and not is_only_a_condition:
            self._answer.note(RuledOut(proposal.rules_out, evidence))
        if (
            proposal.has_passed_there
            and self._case.behaviour is Behaviour.FAILS
            and not self._minimiser.pairs
        ):
            self._answer.note(Untested(f"{proposal.title}: it passed there in the run, and not alone", True))

    def _check_not_overridden(self, start: Setup, other: Setup) -> None:
        """Raises CannotRunError if `pass_env` would undo a change to a variable."""
        before, after = self._oracle.trial(start).variables, self._oracle.trial(other).variables
        for name in sorted(self._oracle.runner.resolve(other).passed):
            if before.get(name) != after.get(name) and name in self._oracle.runner.resolve(start).passed:
                raise CannotRunError(f"`pass_env` overrides {name}")

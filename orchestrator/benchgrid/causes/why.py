"""Finds the cause of a failure: it follows the leads, the likeliest first, and minimises what each one finds."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.causes import leads
from benchgrid.causes.answer import Answer
from benchgrid.causes.conclusions import RuledOut, Untested
from benchgrid.causes.failure import NoFailureError, RecordedFailure, find_failure
from benchgrid.causes.leads.base import QUICK_SECONDS, AfterCause, Behaviour, Case, Lead, Likelihood, Proposal
from benchgrid.causes.leads.chance import fills, has_arrays
from benchgrid.causes.leaked_state import find_leaked_state
from benchgrid.causes.minimise import Minimiser
from benchgrid.causes.oracle import Oracle, Pair
from benchgrid.causes.search.sampling import CannotRunError, OutOfTimeError, SamplingPolicy
from benchgrid.causes.stored_cause import stored_cause
from benchgrid.causes.trials import open_trial_runner, show_progress
from benchgrid.engines.choose import EngineChoice
from benchgrid.factors.kinds.fill import FILL
from benchgrid.factors.setup import Setup
from benchgrid.files import write_atomically
from benchgrid.matrix.cell import Matrix
from benchgrid.notices import notify
from benchgrid.probe.protocol.execution import DEATHS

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


@contextlib.contextmanager
def open_failure(query: FailureQuery) -> Iterator[tuple[RecordedFailure, Oracle]]:
    """Finds a failure in the stored runs, and gives the oracle that runs its test as that run did."""
    failure = _failure_meant(query)
    record = failure.record
    choice = query.engine.or_as_recorded(EngineChoice(record.engine, record.request.python))
    engine = choice.open(failure.cell.base)
    if failure.folder != query.runs[0]:
        notify(
            f"Starting from {_short(failure.folder)}, in which it {'ran' if failure.is_hunt else 'failed'}."
        )
    with open_trial_runner(query.matrix, engine, failure.experiments_folder, record.stand_ins) as runner:
        if runner.executor.snapshot.digest != record.origin.get("sources"):
            notify(
                "Warning: the sources have changed since that run. The experiments use them as they are now."
            )
        oracle = Oracle(runner, failure.test, failure.setup, failure.modes, failure.hash_seed)
        oracle.suspects_chance = failure.count.is_mixed
        yield failure, oracle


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
        investigation = Investigation(failure, oracle)
        with oracle.runner.within(seconds):
            investigation.run(leads.LEADS)
        answer = investigation.answer()
        answer.finish(single_command(failure.cell.name))
    write_atomically(failure.file_about("why", ".json"), json.dumps(answer.to_stored(), indent=1))
    return answer


class Investigation:
    """The search for the cause of one failure."""

    def __init__(self, failure: RecordedFailure, oracle: Oracle) -> None:
        self._failure, self._oracle = failure, oracle
        self._case = Case(failure, oracle, failure.setup)
        self._answer = Answer(failure, oracle, failure.setup)
        self._minimiser = Minimiser(oracle, failure.order.durations, self._answer.note)
        self._has_measured = False

    def answer(self) -> Answer:
        """Returns what is known so far."""
        self._answer.take(self._minimiser.pairs, self._case.start)
        return self._answer

    def run(self, all_leads: Sequence[Lead]) -> None:
        try:
            self._oracle.measure_alone(self._failure.count, self._repeats_to_try())
            self._find_cause(list(all_leads))
            if self.answer().cause:
                show_progress(f"So far: {self._answer.summary} The remaining runs look deeper.")
                self._look_deeper(all_leads)
            self._answer.is_complete = True
        except CannotRunError as error:
            self._answer.note(Untested(f"{self._failure.cell.name}, where it failed: {error}"))
        except OutOfTimeError:
            text = "the remaining experiments: the time ran out. The same command goes on from here"
            self._answer.note(Untested(text))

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

    def _find_cause(self, remaining: list[Lead]) -> None:
        """Follows the likeliest lead, again and again, since each may show more of how the test behaves."""
        while not self.answer().cause:
            self._measure_once()
            lead = max(remaining, key=lambda lead: lead.likelihood(self._case), default=None)
            if not lead or lead.likelihood(self._case) is Likelihood.NONE:
                return
            remaining.remove(lead)
            self._follow(lead, self._add_to_cause, until_found=True)

    def _measure_once(self) -> None:
        """Measures the rate of a test that has failed by itself, which sizes the later experiments."""
        behaviour, oracle = self._case.behaviour, self._oracle
        if behaviour is Behaviour.IS_FLAKY:
            affordable = int(6 * QUICK_SECONDS / self._failure.seconds_a_run)
            if not self._has_measured:
                oracle.measure_rate(max(50, min(10_000, affordable)))
            self._has_measured = True
        self._answer.has_measured = behaviour in (Behaviour.IS_FLAKY, Behaviour.FAILS)
        self._answer.has_fixed_hash_seed = self._case.fixed_hash_seed(self._failure.setup) is not None

    def _look_deeper(self, all_leads: Sequence[Lead]) -> None:
        """Looks for the rest of a cause, for what its earlier tests leave behind, and for other cures."""
        # In a race, a change of timing alone can look like a cause.
        if self._answer.verdict == "concurrency":
            return
        if self._answer.verdict == "order" and has_arrays(self._failure):
            self._check_for_garbage()
        for lead in all_leads:
            # A hunted test has passed everywhere, so that points nowhere.
            if lead.after_cause is AfterCause.MORE_OF_IT and not self._failure.is_hunt:
                self._follow(lead, self._add_to_cause)
        if self.answer().verdict == "order" and self._failure.is_pytest_test:
            self._find_state()
        for lead in all_leads:
            if lead.after_cause is AfterCause.CONDITIONS:
                self._follow(lead, self._add_condition)

    def _check_for_garbage(self) -> None:
        """Checks that the earlier tests do more than leave garbage in memory that the test never fills."""
        try:
            evidence = self._oracle.run(self._case.start | {FILL: "zero"})
        except CannotRunError as error:
            self._answer.note(Untested(f"unfilled memory, in that order: {error}"))
            return
        if not (evidence.passes and any(evidence.attachments("fill"))):
            return
        for proposal in fills(self._case, _ROUNDS_OF_FILLS):
            if not isinstance(proposal, Proposal):
                self._answer.note(proposal)
            elif pair := self._try(proposal):
                self._minimiser.pairs.clear()
                self._case.blamed.clear()
                self._add_to_cause(proposal, pair)
                return
        self._answer.note(
            Untested("unfilled memory: it passed in that order with zeros, but no value made it fail")
        )

    def _find_state(self) -> None:
        failing = self._case.start
        if not self._oracle.count(failing).always:
            self._answer.note(Untested("what is left behind: it fails only at times in that order"))
            return
        try:
            self._answer.state = find_leaked_state(self._oracle, self._minimiser, failing)
        except CannotRunError as error:
            self._answer.note(Untested(f"what is left behind: {error}"))

    def _follow(
        self, lead: Lead, take: Callable[[Proposal, Pair], None], *, until_found: bool = False
    ) -> None:
        for proposal in lead.propose(self._case):
            if not isinstance(proposal, Proposal):
                self._answer.note(proposal)
            elif pair := self._try(proposal):
                take(proposal, pair)
                if until_found:
                    return

    def _add_to_cause(self, proposal: Proposal, pair: Pair) -> None:
        if proposal.to_failing:
            self._case.start = pair.failing
        self._case.blamed.update(each.factor for each in pair.differences)
        known = len(self._minimiser.pairs)
        self._minimiser.add(pair)
        for refined in self._minimiser.pairs[known:]:
            self._case.blamed.update(each.factor for each in refined.differences)

    def _add_condition(self, proposal: Proposal, pair: Pair) -> None:
        self._case.blamed.update(each.factor for each in pair.differences)
        cures = [self._oracle.trial(part.passing) for part in self._minimiser.pairs]
        if self._oracle.trial(pair.passing).digest not in [trial.digest for trial in cures]:
            self._answer.conditions.append(pair)

    def _try(self, proposal: Proposal) -> Pair | None:
        """Returns the smallest difference that a proposal leads to, or else notes what it has shown."""
        oracle, note = self._oracle, self._answer.note
        start, other = proposal.start or self._case.start, proposal.setup
        try:
            passing, failing = (start, other) if proposal.to_failing else (other, start)
            differences = oracle.runner.differences(passing, failing)
            if not differences:
                return None
            self._check_not_overridden(start, other)
            if proposal.tries and not oracle.flips(
                start, other, to_failing=proposal.to_failing, tries=proposal.tries
            ):
                self._rule_out(proposal)
                return None
            if proposal.is_smallest:
                pair = oracle.pair(passing, failing, differences)
            elif proposal.is_plainer:
                pair = self._minimiser.fewest(other, start, differences, to_failing=True)
            else:
                pair = self._minimiser.fewest(start, other, differences, to_failing=proposal.to_failing)
        except CannotRunError as error:
            note(Untested(f"{proposal.title}: {error}", proposal.has_passed_there))
            return None
        if not pair and proposal.tries:
            verb = "failed" if proposal.to_failing else "passed"
            note(Untested(f"{proposal.title}: it {verb} at first, but that did not hold up"))
        return pair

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

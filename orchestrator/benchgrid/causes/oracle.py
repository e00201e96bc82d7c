"""Answers one question: does the test fail in this set-up, in the same way?

Nothing else decides how many runs that takes, which of them may share the machine, or when an answer is confirmed.
"""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from benchgrid.causes.evidence import Evidence
from benchgrid.causes.search import contrast
from benchgrid.causes.search.sampling import (
    CannotRunError,
    Count,
    Sampler,
    SamplingPolicy,
    inverted,
    measure,
    until_failure,
)
from benchgrid.causes.trials import TrialRunner
from benchgrid.factors import kinds
from benchgrid.factors.kind import Values
from benchgrid.factors.kinds.earlier_test import EARLIER_TEST, order_of
from benchgrid.factors.kinds.repeats import REPEATS
from benchgrid.factors.setup import SUITE, Difference, Setup
from benchgrid.findings.modes import FailureMode
from benchgrid.notices import show_progress
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.probe.protocol.ids import TestId
from benchgrid.run.budget import Need
from benchgrid.run.executor import TrialResult
from benchgrid.run.trial import Trial

_MOST_NAMED = 2
"""How many earlier tests a line of progress names. A longer order is left out of the answer's evidence."""
_MOST_IN_A_TITLE = 6
_BY_LOAD = frozenset({Outcome.TIMEOUT, Outcome.OOM, Outcome.FLAKY})
_RUNS_TO_EXPLAIN = _RUNS_AGAINST_LUCK = 8
_RUNS_TO_CONFIRM, _RUNS_AGAINST_CHANCE = 2, 5
_MOST_PROCESSES_FOR_A_RATE = 60
_MOST_CLEAN_PROCESSES = 30
_FEW_REPEATS = 20

_Seen = FailureMode | str
"""What came of a run: a way of failing, or one of these two."""
_PASSED, _NO_EVIDENCE = "passed", "no evidence"


@dataclass(frozen=True)
class Pair:
    """Two set-ups and what differs between them. It takes executions that failed in one, and not in the other."""

    passing: Setup
    failing: Setup
    differences: Sequence[Difference]
    passed: Evidence
    failed: Evidence
    is_cure: bool = False
    """Whether it takes all of its differences to pass. Otherwise it takes all of them to fail."""
    is_adjacent: bool = False
    """Whether its difference has been narrowed to neighbouring releases or commits."""

    def __post_init__(self) -> None:
        if not self.failed.failures:
            raise ValueError("a cause needs an execution that failed")
        if not (self.passed.passes or self.passed.other_failures):
            raise ValueError("a cause needs an execution without the failure")


@dataclass
class _Record:
    """What is known of one set-up."""

    evidence: Evidence
    count: Count = Count()  # noqa: RUF009
    """Of the runs that are independent of each other."""
    processes: int = 0
    seen_alone: frozenset[_Seen] = frozenset()
    """What has come of it when it had the machine to itself."""
    hash_seeds: dict[bool, int] = field(default_factory=dict)
    """By whether the test failed, the hash seed of the first process in which all its runs ended so."""


class Oracle:
    """Runs one test in any set-up, and keeps the evidence."""

    def __init__(
        self,
        runner: TrialRunner,
        test: TestId,
        start: Setup,
        modes: Sequence[FailureMode] = (),
        hash_seed: int = 1,
    ) -> None:
        """`start` has the test by itself. `modes` are the ways of failing in question, and with none, any is."""
        self.runner, self.test, self.start = runner, test, start
        self.modes = list(modes)
        self.shows_progress = True
        self.repeats_in_one_process = False
        """Whether such repeats have shown the test's rate. They are far cheaper than processes."""
        self.suspects_chance = False
        """Whether the test has both passed and failed in one set-up. Trials then keep the machine to themselves."""
        self.runs = 0
        self.listed: dict[str, Count] = {}
        """What came of each set-up, by its description. The answer lists these."""
        self.hash_seed = hash_seed
        self._trials: dict[Setup, Trial] = {}
        self._records: dict[str, _Record] = {}
        self._made_together: dict[str, TrialResult] = {}
        self._confirmed: set[tuple[str, str]] = set()
        self._may_share = True
        self._is_hasty = False
        self.names: dict[str, Values] = {}
        """What to call some values together in a title, such as the packages of one day."""
        self.tried: dict[Setup, None] = {}
        """The set-ups that have been run, in the order of their first runs."""
        runner.checkouts.test = test

    # What is known.

    def trial(self, setup: Setup) -> Trial:
        if setup not in self._trials:
            self.runner.checkouts.test = self.test
            self._trials[setup] = self.runner.trial(setup, self.test)
        return self._trials[setup]

    def evidence(self, setup: Setup) -> Evidence:
        """Returns all the executions that have been made in a set-up."""
        return self._record(setup).evidence

    def count(self, setup: Setup) -> Count:
        """Returns how often the test has failed in a set-up, over independent runs."""
        return self._record(setup).count

    def hash_seeds(self, setup: Setup) -> list[int]:
        """Returns the hash seed of a process that failed in a set-up and of one that passed, if there are such."""
        return list(self._record(setup).hash_seeds.values())

    @property
    def has_seen_a_failure(self) -> bool:
        return any(record.evidence.failures for record in self._records.values())

    @property
    def has_seen_a_pass(self) -> bool:
        return any(record.evidence.passes for record in self._records.values())

    def policy(self, passing: Setup, failing: Setup, *, seeks_passes: bool = False) -> SamplingPolicy | None:
        """Returns how to tell set-ups like two apart, by their rates so far. With `seeks_passes`, a pass counts."""
        if seeks_passes:
            return SamplingPolicy.between(inverted(self.count(failing)), inverted(self.count(passing)))
        return SamplingPolicy.between(self.count(passing), self.count(failing))

    def title(self, setup: Setup) -> str:
        """Returns the name of the nearest cell, with what the set-up has besides. Its order is left out."""
        name, others = self.runner.nearest_cell(setup).name, self._besides_the_cell(setup)
        if not others:
            return name
        title = f"{name} with {', '.join(others[:_MOST_IN_A_TITLE])}"
        if len(others) > _MOST_IN_A_TITLE:
            title += f" and {len(others) - _MOST_IN_A_TITLE:,} more"
        return title

    def _besides_the_cell(self, setup: Setup) -> list[str]:
        """Describes each thing that a set-up has besides its cell. Where it is shorter, a name stands for several."""
        usual = Setup.of(self.runner.nearest_cell(setup), str(self.start[SUITE]))
        others = {}
        for factor, value in setup.without(EARLIER_TEST).items():
            is_default = value is None and kinds.kind_of(factor).needs_own_process
            if (factor not in usual or usual[factor] != value) and not is_default:
                others[factor] = value
        descriptions = [[kinds.describe({factor: value}) for factor, value in others.items()]]
        for name, values in self.names.items():
            if len(values) > 2 and values.keys() <= others.keys():
                rest = [
                    factor for factor in others if factor not in values or values[factor] != others[factor]
                ]
                descriptions.append([name, *(kinds.describe({factor: others[factor]}) for factor in rest)])
        return min(descriptions, key=len)

    def _record(self, setup: Setup) -> _Record:
        # By the trial, since set-ups that are written differently can come to the same.
        trial = self.trial(setup)
        return self._records.setdefault(trial.digest, _Record(Evidence(trial)))

    # Questions.

    @contextlib.contextmanager
    def hastily(self) -> Iterator[None]:
        """Takes one run of a set-up for all its runs, as long as the test has been steady.

        A search then costs one process for each step. What it finds must be confirmed after the block.
        """
        was_hasty, self._is_hasty = self._is_hasty, not self.suspects_chance
        try:
            yield
        finally:
            self._is_hasty = was_hasty

    def flips(self, start: Setup, other: Setup, *, to_failing: bool, tries: int = 1) -> bool:
        """Checks whether the test seems to behave in another set-up as it does not in the first.

        A test that has been steady gets so many tries to do so. A flaky one gets as many runs as its rate calls for.
        """
        count, known = self.count(start), self.count(other)
        if not to_failing and count.is_mixed:
            policy = SamplingPolicy.for_count(count)
            if policy.runs > _MOST_CLEAN_PROCESSES and self._needs_own_process(other):
                raise CannotRunError("it fails too seldom for that to show in a few processes")
            return not known.failures and not policy.fails(self.sampler(other))
        if count.is_mixed:
            policy_above = SamplingPolicy.between(count, Count())
            return bool(
                policy_above and known.failures == known.runs and policy_above.fails(self.sampler(other))
            )

        sampler = self.sampler(other, seeks_passes=not to_failing)
        seen = known if to_failing else inverted(known)
        return bool(seen.failures or until_failure(sampler, tries - seen.runs).failures)

    def pair(
        self, passing: Setup, failing: Setup, differences: Sequence[Difference], *, is_checked: bool = False
    ) -> Pair | None:
        """Returns two set-ups as a pair, if new runs confirm that the test fails in one and passes in the other.

        `is_checked` says that a search has just made such runs, which suffice unless chance has a part.
        """
        if self._is_hasty:
            if not self.sampler(failing)(1).failures or self.sampler(passing)(1).failures:
                return None
            return Pair(passing, failing, differences, self.evidence(passing), self.evidence(failing))
        key = self.trial(passing).digest, self.trial(failing).digest
        has_runs = min(self.count(passing).runs, self.count(failing).runs) >= _RUNS_TO_CONFIRM
        is_confirmed = key in self._confirmed or (is_checked and has_runs and not self.suspects_chance)
        if not (is_confirmed or self._confirms(passing, failing)):
            return None
        # A steady failure hides a flake from the first runs, and only a passing side can show it.
        if self.count(self.start).always:
            is_steady = self.policy(passing, failing) == SamplingPolicy()
            for setup in (passing, failing):
                self._run_at_least(setup, _RUNS_AGAINST_CHANCE)
            if is_steady and self.policy(passing, failing) != SamplingPolicy():
                return self.pair(passing, failing, differences)
        self._confirmed.add(key)
        if not self.policy(passing, failing):
            return None
        return Pair(passing, failing, differences, self.evidence(passing), self.evidence(failing))

    def find_pair(self, setups: Iterable[Setup]) -> tuple[Setup, Setup] | None:
        """Returns a passing and a failing one of some set-ups, each of which fixes what is otherwise chance."""
        seen = set()

        def first_runs() -> Iterable[tuple[Setup, bool]]:
            for setup in setups:
                with contextlib.suppress(CannotRunError):
                    # A first run that has been made already is as good as a new one.
                    is_known = setup not in seen and self.count(setup).runs == 1
                    seen.add(setup)
                    yield setup, bool((self.evidence(setup) if is_known else self.run(setup)).failures)

        found = contrast.find_pair(first_runs(), self.sampler)
        if not found or not self.policy(found.passing, found.failing):
            return None
        self._confirmed.add((self.trial(found.passing).digest, self.trial(found.failing).digest))
        return found.passing, found.failing

    def _confirms(self, passing: Setup, failing: Setup) -> bool:
        """Checks both ways with new runs, which no search has had a chance to pick."""
        bad, good = self.sampler(failing), self.sampler(passing)
        if self.policy(passing, failing) == SamplingPolicy():
            # The nth process of every set-up has the same hash seed, so that cannot tell two steady ones apart.
            runs = _RUNS_AGAINST_CHANCE if self.suspects_chance else _RUNS_TO_CONFIRM
            has_held = any(self.trial(failing).digest == digest for _, digest in self._confirmed)
            if self.suspects_chance or not has_held:
                bad(runs)
            if self.count(failing).failures:
                good(runs)
            if self.policy(passing, failing) == SamplingPolicy():
                return True

        policy = self.policy(passing, failing)
        if not policy:
            return False
        if policy.runs > 1 and self.repeats_in_one_process and not self._needs_own_process(failing):
            # Repeats in one process share its luck, such as its hash seed, so here each process counts once.
            bad, good = self._by_process(failing, policy.runs), self._by_process(passing, policy.runs)
        elif policy.runs > _MOST_CLEAN_PROCESSES // 3:
            return policy.confirms(bad, good)
        return contrast.contrast(bad, good)

    def _by_process(self, setup: Setup, repeats: int) -> Sampler:
        def sample(processes: int) -> Count:
            failures = 0
            for _ in range(processes):
                failures += bool(self.sampler(setup)(repeats).failures)
            return Count(failures, processes)

        return sample

    # The test's own rate.

    def measure_alone(self, recorded: Count, repeats: int) -> None:
        """Finds out whether the test fails by itself: in new processes, and then so many times in one."""
        self._run_at_least(self.start, 1 if repeats >= 2 else 2)
        if self.count(self.start).failures:
            self._run_at_least(self.start, _RUNS_AGAINST_CHANCE)
        elif recorded.is_mixed and not repeats:
            # Each process may decide it, and a few that pass by luck would send the search after an order.
            until_failure(self.sampler(self.start), _RUNS_AGAINST_LUCK)
        if recorded.is_mixed:
            # So many runs would hold a pass 99 times in 100, if it passed alone as often as in the run.
            enough = math.ceil(math.log(0.01) / math.log(recorded.failures / recorded.runs))
            sampler = self.sampler(self.start, seeks_passes=True)
            while self.count(self.start).always and self.count(self.start).runs < min(
                enough, _MOST_CLEAN_PROCESSES
            ):
                sampler(1)
        if repeats < 2:
            return
        # A failure takes far longer to report than a pass, and a few repeats show one that is frequent.
        failures, runs = self.count(self.start)
        if failures:
            self.try_repeats(min(repeats, _FEW_REPEATS))
            has_shown = self.repeats_in_one_process or self.count(self.start).failures > failures
            may_have_hidden = (1 - failures / runs) ** _FEW_REPEATS > 0.01
            if has_shown or not may_have_hidden or repeats <= _FEW_REPEATS:
                return
        self.try_repeats(repeats)

    def try_repeats(self, repeats: int) -> None:
        """Runs the test over and over in one process, and takes that as the way to sample it if it is flaky so."""
        record = self._record(self.start)
        repeated = self.repeat(self.start, repeats)
        count, before = repeated.count, record.count
        # A test that spoils its own later runs says nothing, by that, about its first.
        passes_then_fails = repeated.failed_runs == list(range(len(repeated.passes) + 1, count.runs + 1))
        is_beyond_chance = min(5, count.runs - 1) <= count.failures < count.runs
        if not before.failures and passes_then_fails and is_beyond_chance:
            return
        # Nor does one that fails only the first time in a process, as on a warning that is given once.
        if before.always and repeated.failed_runs == [1]:
            return
        if not count.is_mixed:
            # All or nothing in one process means that the process decides, so the repeats count as one run.
            record.count = before.plus(repeated.as_one_run().count)
        elif before.is_mixed or not self._is_fixed_sequence(repeated):
            record.count, self.repeats_in_one_process = count, True
        self.suspects_chance |= record.count.is_mixed

    def _is_fixed_sequence(self, repeated: Evidence) -> bool:
        """Checks whether the very same repeats fail in a second process, as when the tests seed a generator once.

        Its first run in a process is then as steady as the others, however random they look.
        """
        failures, runs = repeated.count
        rate = failures / runs
        if rate**failures * (1 - rate) ** (runs - failures) >= 0.01:
            return False  # Chance could give the same sequence.
        return self.repeat(self.start, runs).failed_runs == repeated.failed_runs

    def measure_rate(self, most_repeats: int) -> None:
        """Runs a flaky test by itself until its rate is known well enough to size other experiments by."""
        most = most_repeats if self.repeats_in_one_process else _MOST_PROCESSES_FOR_A_RATE
        measure(self.sampler(self.start), self.count(self.start), most)

    # Runs.

    def sampler(self, setup: Setup, *, seeks_passes: bool = False) -> Sampler:
        """Returns a function that makes further runs. With `seeks_passes`, it counts each pass as a failure."""

        def sample(runs: int) -> Count:
            if self._is_hasty:
                self._run_at_least(setup, 1)
                seen = self.evidence(setup).passes if seeks_passes else self.count(setup).failures
                return Count(runs if seen else 0, runs)
            if runs > 1 and self.repeats_in_one_process and not self._needs_own_process(setup):
                evidence = self.repeat(setup, runs)
                self._tally(setup, evidence.count)
            else:
                evidence = self.run(setup, runs)
            if seeks_passes:
                return Count(len(evidence.passes), evidence.count.runs)
            return evidence.count

        return sample

    def run(self, setup: Setup, processes: int = 1, *, in_any_way: bool = False) -> Evidence:
        """Makes further runs, each in a new process, and returns their executions.

        Raises CannotRunError if the set-up cannot be run, or if the test fails there only in another way.
        """
        made = Evidence(self.trial(setup))
        for left in range(processes, 0, -1):
            if self._next_trial(setup).digest not in self._made_together:
                self._repeat_together(setup, left)
            made += self._run_process(setup)
        return self._shown(setup, made, in_any_way)

    def repeat(self, setup: Setup, runs: int) -> Evidence:
        """Runs the test several times in one process. Those runs are left out of `count`."""
        return self._shown(setup, self._run_process(setup, runs), in_any_way=False)

    def _run_at_least(self, setup: Setup, runs: int) -> None:
        if self.count(setup).runs < runs:
            self.run(setup, runs - self.count(setup).runs)

    def _needs_own_process(self, setup: Setup) -> bool:
        return any(kind.needs_own_process for kind in kinds.kinds_in(setup))

    def _next_trial(self, setup: Setup, later: int = 0) -> Trial:
        """Returns the trial for a set-up's next process. The first has the run's own hash seed."""
        return replace(self.trial(setup), hash_seed=self.hash_seed + self._record(setup).processes + later)

    def _run_process(self, setup: Setup, repeats: int | None = None) -> Evidence:
        record, trial = self._record(setup), self._next_trial(setup)
        if repeats:
            trial = replace(trial, repeat=repeats)
        result = self._made_together.pop(trial.digest, None)
        if result is None or not self._seen_in(trial, result) <= self._expected(setup):
            result = self.runner.run(trial, self.title(setup))
            record.seen_alone |= self._seen_in(trial, result)
            if len(record.seen_alone) > 1 or any(each.outcome in _BY_LOAD for each in result.executions):
                self._may_share = False
        record.processes += 1
        self.tried[setup] = None

        evidence = self._evidence_in(setup, trial, result)
        self.runs += evidence.count.runs
        if trial.hash_seed and not evidence.count.is_mixed:
            record.hash_seeds.setdefault(evidence.count.always, trial.hash_seed)
        if setup.get(REPEATS):
            evidence = evidence.as_one_run()
        # Each repeat takes the next seed, for one, so it may say nothing of the set-up itself.
        if not (repeats and self._needs_own_process(setup)):
            record.evidence += evidence
        if not repeats and self._counts(setup, evidence):
            self._tally(setup, evidence.count)
        return evidence

    def _evidence_in(self, setup: Setup, trial: Trial, result: TrialResult) -> Evidence:
        takes_any = any(kind.fails_in_many_ways for kind in kinds.kinds_in(setup))
        return Evidence.of(self.test, trial, result, () if takes_any else self.modes)

    def _counts(self, setup: Setup, evidence: Evidence) -> bool:
        """Checks whether some runs say anything about a set-up.

        A failure of another kind does not, unless all that the set-up lacks is an earlier test, which the test
        may need to get as far as the failure in question.
        """
        return evidence.other_way is None or setup.without(EARLIER_TEST) == self.start

    def _tally(self, setup: Setup, count: Count) -> None:
        record = self._record(setup)
        record.count = record.count.plus(count)
        self.suspects_chance |= record.count.is_mixed

    def _shown(self, setup: Setup, evidence: Evidence, in_any_way: bool) -> Evidence:
        """Tells the user of new evidence, and returns it unless it says nothing."""
        if evidence.other_way is None:
            self._list(setup, evidence.count)
            return evidence
        runs = evidence.count.runs
        self._list(setup, Count(runs, runs), f", in another way ({evidence.other_way})")
        if in_any_way or self._counts(setup, evidence):
            return evidence
        raise CannotRunError(f"it fails in another way ({evidence.other_way})")

    def _list(self, setup: Setup, count: Count, remark: str = "", *, in_answer: bool = True) -> None:
        order = order_of(setup)
        if not order:
            company = "alone"
        elif len(order) <= _MOST_NAMED:
            company = f"after {' and '.join(order)}"
        else:
            company, in_answer = f"after {len(order):,} others", False
        description = f"{company}, in {self.title(setup)}{remark}"
        if self.shows_progress:
            show_progress(f"{description}: {count}")
        # A title that is cut short may stand for several set-ups.
        if in_answer and len(self._besides_the_cell(setup)) <= _MOST_IN_A_TITLE:
            self.listed[description] = self.listed.get(description, Count()).plus(count)

    # Trials side by side. There is one rule: a result that was made beside others is evidence only if it needs
    # no neighbour to explain it. Any other is a hint, which may choose what to try next.

    def width(self, setup: Setup) -> int:
        """Returns how many trials like a set-up's may run at once."""
        trial = self.trial(setup)
        needs_it_all = trial.placement.fit.gpus or "beside" in trial.instruments
        # A neighbour's load could change the rate of a flaky test.
        if needs_it_all or self.suspects_chance or not self._may_share:
            return 1
        return self.runner.executor.budget.room_for(Need.of(trial.placement.cell))

    def is_isolated(self, setup: Setup) -> bool:
        """Checks whether a set-up's trial can take no port or file from another."""
        return self.runner.executor.engine.isolates and not self.trial(setup).placement.cell.network

    def look_ahead(self, setups: Sequence[Setup], *, in_answer: bool = True) -> list[bool | None]:
        """Runs the test once in each of some set-ups side by side, and returns whether it seemed to fail in each.

        It gives None for one that it did not run, or that says nothing.
        """
        trials = {}
        for setup in setups:
            with contextlib.suppress(CannotRunError):
                if self.width(setup) > 1:
                    trials[setup] = self._next_trial(setup)
        hints: dict[Setup, bool] = {}
        if len(trials) > 1:
            width = max(self.width(setup) for setup in trials)
            if len(trials) > width:
                show_progress(f"trying {len(trials)} set-ups side by side")
            self._run_together(list(trials.items()), width)
        for setup, trial in trials.items():
            with contextlib.suppress(CannotRunError, KeyError):
                evidence = self._evidence_in(setup, trial, self._made_together[trial.digest])
                if evidence.other_way is None:
                    hints[setup] = bool(evidence.failures)
                    self._list(setup, evidence.count, ", side by side", in_answer=in_answer)
        return [hints.get(setup) for setup in setups]

    def _repeat_together(self, setup: Setup, most: int) -> None:
        """Runs a set-up's next trials side by side, once one has had the machine to itself."""
        width = min(most, self.width(setup))
        if width < 2 or not self._record(setup).seen_alone:
            return
        trials = [self._next_trial(setup, later) for later in range(width)]
        self._run_together([(setup, trial) for trial in trials], width)
        seen: set[_Seen] = set()
        for trial in trials:
            if trial.digest in self._made_together:
                seen |= self._seen_in(trial, self._made_together[trial.digest])
        if seen <= self._expected(setup):
            return
        # To keep only the results that were expected would make a flaky test look steady.
        self._made_together.clear()
        self._may_share = False
        for _ in range(_RUNS_TO_EXPLAIN):
            if not seen <= self._expected(setup):
                self._run_process(setup)

    def _run_together(self, trials: Sequence[tuple[Setup, Trial]], width: int) -> None:
        marked = [(replace(trial, is_speculative=True), self.title(setup)) for setup, trial in trials]
        for (_, trial), result in zip(trials, self.runner.run_together(marked, width), strict=True):
            if result:
                self._made_together[trial.digest] = result

    def _expected(self, setup: Setup) -> frozenset[_Seen]:
        """Returns what may come of a set-up with no neighbour to explain it."""
        seen = self._record(setup).seen_alone
        if seen or not self.is_isolated(setup):
            return seen
        # In an isolated trial, a failure that any set-up has shown by itself is its own.
        known = functools.reduce(frozenset.union, (record.seen_alone for record in self._records.values()))
        return known - {_PASSED, _NO_EVIDENCE}

    def _seen_in(self, trial: Trial, result: TrialResult) -> frozenset[_Seen]:
        try:
            evidence = Evidence.of(self.test, trial, result, ())
        except CannotRunError:
            return frozenset([_NO_EVIDENCE])
        seen: list[_Seen] = [*evidence.modes]
        if evidence.passes:
            seen.append(_PASSED)
        return frozenset(seen)

"""What the experiments of `why` share: the failure, the means to run its test, and what has been seen."""

import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace

from benchgrid.causes.conclusions import (
    Cause,
    Conclusion,
    Factor,
    RuledOut,
    Untested,
    Verdict,
    describe_factors,
    describe_values,
)
from benchgrid.causes.evidence import Evidence
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.history import ids_before_last
from benchgrid.causes.search.contrast import contrast
from benchgrid.causes.search.reduce import reduce
from benchgrid.causes.search.sampling import CannotRunError, Count, Sampler, SamplingPolicy
from benchgrid.causes.setups import Setup
from benchgrid.causes.symptoms import resembles
from benchgrid.causes.trial_runner import TrialRunner
from benchgrid.matrix.cell import Cell, Driver, Suite
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.requests import HASH_SEED
from benchgrid.probe.redaction import HIDDEN
from benchgrid.run.arguments import Arguments
from benchgrid.run.secrets import passed_variables
from benchgrid.run.trial import Trial

_LONGEST_NAMED_ORDER = 2
_RUNS_WITH_ANY_SEED = 10
_RUNS_AGAINST_A_FLAKE = 4


class Investigation:
    def __init__(self, runner: TrialRunner, failure: RecordedFailure) -> None:
        self.runner, self.failure = runner, failure
        # A neighbour's load could change the rate of a flaky test.
        runner.side_by_side.is_allowed = not failure.is_flaky
        root = runner.executor.snapshot.root
        given = Arguments.of(failure.request.pytest_args, runner.matrix, root).options
        has_own_choice = any(word.startswith("-k") for word in failure.cell.arguments_of(failure.suite))
        self.pytest_options = given if has_own_choice else _without_choice_of_tests(given)
        """The options that the recorded run gave to pytest. A trial names its own tests."""
        self.cause: Cause | None = None
        """The latest that an experiment has found."""
        self.alone = Count()
        """How often the test has failed by itself in the failing set-up, over independent runs."""
        self.fresh = True
        """Whether each run needs a process of its own. Otherwise repeats in one are far cheaper."""
        self.policy = SamplingPolicy()
        """How many runs it takes to tell failing from passing."""
        self.other_failure_alone: str | None = None
        """How the test fails alone, if that is not as the run recorded."""
        self.counts: dict[str, Count] = {}
        """What came of each set-up, by its description. The answer lists these."""
        self._evidence: dict[tuple[str, tuple[TestId, ...]], Evidence] = {}

    @functools.cached_property
    def failing(self) -> Setup:
        """The set-up in which the failure was recorded."""
        return self.setup_of(self.failure.cell, self.failure.suite)

    @property
    def has_other_sources(self) -> bool:
        """Whether the sources have changed since the recorded run."""
        return self.runner.executor.snapshot.digest != self.failure.record.origin.get("sources")

    @property
    def fails_alone(self) -> bool:
        return self.alone.failures > 0

    @property
    def is_flaky_alone(self) -> bool:
        return 0 < self.alone.failures < self.alone.runs

    @property
    def always_fails_alone(self) -> bool:
        return self.fails_alone and not self.is_flaky_alone

    @property
    def passes_alone(self) -> bool:
        """Whether it has been run by itself, and has never failed so."""
        return self.alone.runs > 0 and not self.fails_alone

    @property
    def is_hunting(self) -> bool:
        """Whether it looks for a way to make a test fail, and has found none yet."""
        return self.failure.is_hunt and self.passes_alone

    @property
    def has_seen_a_pass(self) -> bool:
        """Whether the test has passed in any trial."""
        return any(evidence.passes for evidence in self._evidence.values())

    @functools.cached_property
    def fixed_hash_seed(self) -> str | None:
        """The hash seed of the failing set-up, or None if each process draws its own."""
        seed = self.value_of(HASH_SEED)
        return None if seed in ("", "random") else seed

    def setup_of(self, cell: Cell, suite: Suite) -> Setup:
        options = self.pytest_options if suite.driver is Driver.PYTEST else ()
        return self.runner.setup_of(cell, replace(suite, args=(*suite.args, *options)))

    def value_of(self, variable: str, setup: Setup | None = None) -> str | None:
        """Returns a variable's value in a set-up, by default the failing one. A machine's own is HIDDEN."""
        trial = self.runner.trial(setup or self.failing, [])
        cell = trial.placement.cell
        is_passed = variable in cell.pass_env and variable not in trial.not_passed
        if variable in self.runner.executor.private_variables(cell) and (
            is_passed or variable not in trial.variables
        ):
            return HIDDEN
        return trial.variables.get(variable)

    def run(
        self,
        setup: Setup,
        runs: int,
        first: Sequence[TestId] = (),
        *,
        fresh: bool = True,
        in_any_way: bool = False,
    ) -> Evidence:
        """Makes further runs of the test, after the ids in `first`, and returns their executions.

        Raises CannotRunError if the set-up cannot be run, or if the test fails there only in another way
        than the recorded one. `in_any_way` counts such failures too.
        """
        evidence = self.runner.sample(setup, self.failure.test, runs, first=first, fresh=fresh)
        return self._note(setup, first, evidence, in_any_way=in_any_way)

    def run_trial(self, setup: Setup, trial: Trial) -> Evidence:
        """Does the same for one run of a trial that was made from a set-up and then changed."""
        test = self.failure.test
        return self._note(setup, ids_before_last(trial, test), self.runner.run(trial, test, setup.title))

    def look_ahead(self, setups: Sequence[Setup]) -> None:
        """Says that the test is about to be run once in each of some set-ups, which may then go side by side."""
        if self.policy.runs == 1:
            self.runner.look_ahead(setups, self.failure.test)

    def evidence(self, setup: Setup, first: Sequence[TestId] = ()) -> Evidence:
        """Returns all the executions that have been made in a set-up."""
        return self._evidence[setup.title, tuple(first)]

    def trial_alone(self) -> Trial:
        """Returns the trial that runs the test by itself, with repeats if those are how it is sampled."""
        return self.runner.trial(self.failing, [self.failure.test], 1 if self.fresh else self.policy.runs)

    def sampler(self, setup: Setup, first: Sequence[TestId] = ()) -> Sampler:
        return lambda runs: self.run(setup, runs, first, fresh=self.fresh).count

    def fails(self, setup: Setup, first: Sequence[TestId] = ()) -> bool:
        """Checks whether the test fails in a set-up, with as many runs as its rate calls for."""
        policy = self.policy
        if self.fixed_hash_seed is not None and self.value_of(HASH_SEED, setup) is None:
            # Each process there draws a seed, so one pass may be luck even if the failure here is steady.
            policy = SamplingPolicy(max(policy.runs, _RUNS_WITH_ANY_SEED))
        return policy.fails(self.sampler(setup, first))

    def fails_where_it_passed(self, setup: Setup) -> bool:
        """Checks the same for a set-up in which a run saw it pass, and where it may only be flaky."""
        if not self.fails(setup):
            return False
        is_by_hash_seed = self.fixed_hash_seed is not None and self.value_of(HASH_SEED, setup) is None
        is_steady = self.policy == SamplingPolicy() and not is_by_hash_seed
        if not is_steady or SamplingPolicy(streak=_RUNS_AGAINST_A_FLAKE).fails(self.sampler(setup)):
            return True
        self.policy = SamplingPolicy.above_flake(self.evidence(setup).count)
        return False

    def confirms(self, failing: Setup, passing: Setup, first: Sequence[TestId] = ()) -> bool:
        """Checks with new runs that the test fails in one set-up and passes in the other."""
        if self.fresh or first:
            return self.policy.confirms(self.sampler(failing, first), self.sampler(passing, first))
        # Repeats in one process share its luck, such as its hash seed, so here each process counts once.
        samplers = (self.process_sampler(setup, self.policy.runs) for setup in (failing, passing))
        return contrast(*samplers) is not None and not self.evidence(passing).failures

    def process_sampler(self, setup: Setup, repeats: int, *, in_any_way: bool = False) -> Sampler:
        """Returns a sampler that counts whole processes, each of which fails if any of its repeats does."""

        def sample(processes: int) -> Count:
            made = [self.run(setup, repeats, fresh=False, in_any_way=in_any_way) for _ in range(processes)]
            return Count(sum(bool(each.failures) for each in made), processes)

        return sample

    def try_setting(
        self,
        factors: Sequence[Factor],
        changed: Setup,
        start: Setup | None = None,
        first: Sequence[TestId] = (),
    ) -> Conclusion:
        """Finds out whether one change to a set-up, by default the failing one, makes the test pass."""
        start, tried = start or self.failing, describe_values([(each.name, each.passing) for each in factors])
        try:
            self.check_not_overridden(changed)
            if self.fails(changed, first):
                return RuledOut(
                    f"{factors[0].name}: it fails with {tried} too", self.evidence(changed, first)
                )
            if self.confirms(start, changed, first):
                failing, passing = self.evidence(start, first), self.evidence(changed, first)
                # A test that was taken to be steady, and has passed after all, may have been lucky again.
                if self.policy.runs > 1 or start is not self.failing or first or not self.is_flaky_alone:
                    return self.blame(Verdict.SETTING, factors, failing, passing)
        except CannotRunError as error:
            return Untested(f"{tried}: {error}")
        return Untested(f"{tried}: it passed at first, but that did not hold up")

    def reduce(
        self, factors: Sequence[Factor], setup_with: Callable[[Sequence[Factor]], Setup]
    ) -> Generator[Untested, None, list[Factor] | None]:
        """Returns the fewest factors that make a passing set-up fail. Call it with `yield from`.

        A mixture that cannot be run counts as not failing, and is yielded as untested.
        """
        reasons: dict[str, None] = {}

        def oracle(chosen: Sequence[Factor], runs: int) -> Count:
            setup = setup_with(chosen)
            try:
                return self.sampler(setup)(runs)
            except CannotRunError as error:
                reasons[f"{setup.title}: {error}"] = None
                return Count(0, runs)

        found = None
        if factors and self.policy.fails(functools.partial(oracle, factors)):
            found = reduce(factors, oracle, self.policy)
        if found and not self.fresh and not self.confirms(setup_with(found), setup_with([])):
            found = None
        yield from (Untested(reason, is_lead=True) for reason in reasons)
        return found

    def blame_fewest(
        self, verdict: Verdict, factors: Sequence[Factor], setup_with: Callable[[Sequence[Factor]], Setup]
    ) -> Generator[Conclusion, None, bool]:
        """Yields the cause that names the fewest factors, and returns whether there is one.

        `setup_with` takes some factors, and returns a passing set-up with their failing values put in.
        """
        if not (found := (yield from self.reduce(factors, setup_with))):
            return False
        yield self.blame(verdict, found, self.evidence(setup_with(found)), self.evidence(setup_with([])))
        return True

    def rule_out_if_passing(self, text: str, setup: Setup) -> Iterator[RuledOut]:
        """Rules out what a set-up shares with the failing one, if the test has run there and never failed."""
        evidence = self._evidence.get((setup.title, ()))
        if evidence and not evidence.failures:
            yield RuledOut(text, self.evidence(self.failing) + evidence)

    def blame(
        self, verdict: Verdict, factors: Sequence[Factor], failing: Evidence, passing: Evidence
    ) -> Cause:
        """Returns the cause that names some factors, for a test that fails alone."""
        details = {"changes": [factor._asdict() for factor in factors]}
        summary, trial = describe_factors(verdict, factors), self.trial_alone()
        return Cause(verdict, details, summary, failing, passing, trial, self.policy.runs, factors=factors)

    def show(
        self, setup: Setup, first: Sequence[TestId], count: Count, remark: str, *, in_answer: bool = True
    ) -> None:
        """Tells the user what came of some runs, and keeps that for the answer."""
        description = f"{_describe_company(first)}, in {setup.title}{remark}"
        self.runner.notify(f"{description}: {count}")
        if in_answer and len(first) <= _LONGEST_NAMED_ORDER:
            self.counts[description] = self.counts.get(description, Count()).plus(count)

    def _note(
        self, setup: Setup, first: Sequence[TestId], evidence: Evidence, *, in_any_way: bool = False
    ) -> Evidence:
        """Shows new evidence and adds it to what has been seen, apart from failures of another kind."""
        other_way = None if in_any_way else self.other_way(evidence)
        self.show(
            setup, first, evidence.count, "" if other_way is None else f", in another way ({other_way})"
        )
        if other_way is not None:
            if setup is not self.failing:
                raise CannotRunError(f"it fails there in another way ({other_way})")
            # It may need an earlier test to get as far as the failure in question.
            evidence = evidence.as_other_failures()
            if not first:
                self.other_failure_alone = other_way
        is_independent = evidence.trial.repeat == 1 or not self.fresh
        if setup is self.failing and not first and is_independent:
            self.alone = self.alone.plus(evidence.count)
        key = setup.title, tuple(first)
        self._evidence[key] = self._evidence[key] + evidence if key in self._evidence else evidence
        return evidence

    def check_not_overridden(self, changed: Setup) -> None:
        """Raises CannotRunError if `pass_env` would undo a change to a variable."""
        before, after = (self.runner.trial(setup, []).variables for setup in (self.failing, changed))
        for name in passed_variables(changed.cell):
            if before.get(name) != after.get(name) and name not in changed.not_passed:
                raise CannotRunError(f"`pass_env` overrides {name}")

    def other_way(self, evidence: Evidence) -> str | None:
        """Returns how the test failed, if it failed in every run and never as the run recorded."""
        if evidence.passes or any(resembles(kind, self.failure.result) for kind in evidence.symptoms):
            return None
        return next(iter(evidence.symptoms.values()))


def _without_choice_of_tests(options: Sequence[str]) -> tuple[str, ...]:
    """Returns pytest's options without `-k` and `--deselect`, which would keep other tests out of a trial."""
    return tuple(
        word
        for before, word in zip(("", *options), options, strict=False)
        if before not in ("-k", "--deselect") and not word.startswith(("-k", "--deselect"))
    )


def _describe_company(first: Sequence[TestId]) -> str:
    if not first:
        return "alone"
    return (
        f"after {' and '.join(first)}"
        if len(first) <= _LONGEST_NAMED_ORDER
        else f"after {len(first):,} others"
    )

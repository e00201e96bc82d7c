"""The answer of `why`: its verdict, the words and the command for it, and how it is stored."""

import contextlib
import json
import linecache
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchgrid.causes.bisection import moved_packages
from benchgrid.causes.conclusions import LeakedState, RuledOut, Untested
from benchgrid.causes.evidence import is_numeric
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.oracle import Oracle, Pair
from benchgrid.causes.search.reduce import MOST_SINGLED_OUT
from benchgrid.causes.search.sampling import Count, SamplingPolicy
from benchgrid.factors import kinds
from benchgrid.factors.kinds import kind_of, machine
from benchgrid.factors.kinds.axis import values_of
from benchgrid.factors.kinds.commit import subjects
from benchgrid.factors.kinds.earlier_test import EARLIER_TEST, order_of
from benchgrid.factors.kinds.fill import FILL
from benchgrid.factors.kinds.seed import SEED
from benchgrid.factors.setup import (
    Difference,
    Factor,
    Setup,
    Value,
    failing_values,
    passing_values,
)
from benchgrid.findings import rates
from benchgrid.findings.failures import FailureText
from benchgrid.findings.words import abridged, plural
from benchgrid.probe.generators import GENERATORS
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.messages import Json
from benchgrid.results.answers import INCONCLUSIVE

_OF_CHANGES = ("axis", "package", "setting", "machine")
"""The verdicts whose `cause` is a list of changes."""
_LONGEST_VALUES = 120


@dataclass
class Answer:
    """What an investigation has concluded."""

    failure: RecordedFailure
    oracle: Oracle
    witness: Setup
    """The recorded set-up, with whatever else it takes for the test to fail."""
    tests: list[TestId]
    """The test, and then the others that have been shown to share its cause."""
    cause: list[Pair] = field(default_factory=list)
    """A pair of set-ups for each part of the smallest difference. The first gives the verdict."""
    state: LeakedState | None = None
    conditions: list[Pair] = field(default_factory=list)
    """Other single changes with which the test passes."""
    untested: list[Untested] = field(default_factory=list)
    has_measured: bool = False
    """Whether the test has failed by itself, and its rate is known."""
    has_fixed_hash_seed: bool = False
    is_complete: bool = False
    """Whether every lead that applies has been followed to its end."""
    ran_out_of_time: bool = False
    processes: int = 0
    trace: Json | None = None
    """The answer of `trace`."""
    command: str = ""
    """A command that shows the failure."""
    _ruled_out: dict[str, RuledOut] = field(default_factory=dict)

    def note(self, conclusion: RuledOut | Untested) -> None:
        if isinstance(conclusion, RuledOut):
            self._ruled_out.setdefault(conclusion.text, conclusion)
        elif conclusion not in self.untested:
            self.untested.append(conclusion)

    @contextlib.contextmanager
    def counting_processes(self) -> Iterator[None]:
        """Counts the processes of a block as this answer's, since answers may share a runner."""
        before = self.oracle.runner.processes
        try:
            yield
        finally:
            self.processes += self.oracle.runner.processes - before

    def take_over(self, earlier: Json) -> None:
        """Keeps what a stored answer with the same cause has found besides."""
        self.tests = list(dict.fromkeys([*self.tests, *earlier.get("tests", [])]))
        trace = earlier.get("trace")
        if isinstance(trace, dict) and trace.get("causes"):
            self.trace = trace

    def take(self, pairs: Sequence[Pair], witness: Setup) -> None:
        """Takes the minimiser's pairs as the cause."""
        self.cause, self.witness = [], witness
        for pair in pairs:
            factor, passing, _ = pair.differences[0]
            if pair.is_adjacent or not kind_of(factor).blames_one_step:
                self.cause.append(pair)
            else:
                described = kind_of(factor).describe(factor, passing)
                self.note(
                    Untested(f"which {factor.name} it is: it passes with {described}", has_passed_there=True)
                )

    # The verdict.

    @property
    def verdict(self) -> str:
        if self.cause:
            return self._verdict_of(self.cause[0])
        return self._without_a_cause()[0]

    @property
    def summary(self) -> str:
        if not self.cause:
            return self._without_a_cause()[1]
        sentences = [self._sentence()]
        for pair in self.cause:
            if pair not in self._first_parts():
                sentences.append(self._further_sentence(pair))
        if self.ran_out_of_time and self.verdict == "package" and not self.cause[0].is_adjacent:
            sentences.append(self._narrowest_sentence().strip())
        flake = self.oracle.count(self.cause[0].passing)
        if flake.failures and self.verdict != "order":
            sentences.append(f"It is also flaky: even then it {flake}.")
        if self.failure.is_hunt:
            for stand_in in self.cause[0].failed.trial.placement.fit.stand_ins:
                sentences.append(f"That rests on a stand-in: {stand_in}.")
        return " ".join(sentences)

    @property
    def is_conclusive(self) -> bool:
        return self.verdict not in INCONCLUSIVE

    @property
    def certainty(self) -> str:
        """A sentence on the runs that the verdict rests on."""
        if not self.cause:
            setups = len({self.oracle.trial(setup).digest for setup in self.oracle.tried})
            return f"That rests on {plural(self.oracle.runs, 'run')} in {plural(setups, 'set-up')}."
        failing, passing = (
            self.oracle.count(side) for side in (self.cause[0].failing, self.cause[0].passing)
        )
        return (
            f"Confirmed both ways: it failed {failing.failures:,} of {failing.runs:,} runs with the cause, "
            f"and {passing.failures:,} of {passing.runs:,} without."
        )

    @property
    def line(self) -> str | None:
        """The project's line that `trace` has found, or else its innermost line in the traceback."""
        if self.trace and self.trace["causes"]:
            return str(self.trace["causes"][0]["site"])
        failures = self.oracle.evidence(self.cause[0].failing).failures if self.cause else []
        # The run of a hunt has no failure to show.
        failure = failures[-1] if self.failure.is_hunt and failures else self.failure.result
        caller = FailureText.of(failure.message, failure.details).caller
        return str(caller) if caller else None

    def source_at(self, site: str) -> str:
        """Returns the text of a line, unless the sources have changed since the run."""
        file, _, number = site.rpartition(":")
        snapshot = self.oracle.runner.executor.snapshot
        if snapshot.digest != self.failure.record.origin.get("sources") or not number.isdecimal():
            return ""
        return linecache.getline(str(snapshot.root / file), int(number)).strip()

    @property
    def ruled_out(self) -> list[str]:
        texts = list(self._ruled_out)
        if self.has_measured and self._alone.always:
            what = "chance" if self.has_fixed_hash_seed else "chance, and the hash seed"
            texts.insert(0, f"{what}: it fails in every new process")
        return texts

    @property
    def pair_to_trace(self) -> Pair | None:
        """The first part of the cause that leaves the order of tests as it is, if `trace` may find a line for it."""
        for pair in self.cause:
            if self._verdict_of(pair) in _OF_CHANGES and self.failure.is_pytest_test:
                return pair
        return None

    @property
    def can_be_traced(self) -> bool:
        """Whether numbers that differ between two set-ups fail the test."""
        return bool(self.pair_to_trace and is_numeric(self.pair_to_trace.failed.failures[-1]))

    @property
    def _alone(self) -> Count:
        return self.oracle.count(self.failure.setup)

    def _verdict_of(self, pair: Pair) -> str:
        factor, passing, _ = pair.differences[0]
        if factor.kind == EARLIER_TEST and passing is not None:
            return "needs"
        if factor.kind == "axis" and len(values_of(factor.name, self.failure.matrix)) < 2:
            return "setting"  # The matrix does not vary it.
        return kind_of(factor).verdict

    def _without_a_cause(self) -> tuple[str, str]:
        if self.has_measured and self._alone.is_mixed:
            return "flaky", f"It is flaky by itself: {rates.describe(*self._alone)}."
        if not self.is_complete:
            return "inconclusive", f"No cause was established.{self._narrowest_sentence()}"
        if self._alone.failures:
            has_passed = self.failure.passes or self.oracle.has_seen_a_pass
            if has_passed or any(each.has_passed_there for each in self.untested):
                text = "It fails alone every time here. It has also passed, and what differed then was not found."
                return "inconclusive", text
            return (
                "always",
                "It fails alone, every time, with every setting tried. Look at the test and the code.",
            )
        if self.oracle.has_seen_a_failure:
            return (
                "inconclusive",
                "It passes alone. It has failed again here, but what that takes was not found.",
            )
        if self.failure.is_hunt:
            return "not-reproduced", "Nothing that was tried made it fail."
        if other_way := self.oracle.evidence(self.failure.setup).other_way:
            return "not-reproduced", f"It now fails in another way ({other_way}). Run the matrix again."
        return "not-reproduced", "It did not fail again here, alone or in its recorded order."

    def _narrowest_sentence(self) -> str:
        """Says how far the search had got: from the last set-up in which it passed to the nearest where it failed."""
        oracle = self.oracle
        passing = [setup for setup in oracle.tried if oracle.evidence(setup).passes]
        failing = [setup for setup in reversed(oracle.tried) if oracle.count(setup).always]
        if not failing:
            return ""
        if not passing:
            return f" So far it has failed everywhere, last in {oracle.title(failing[0])}."
        nearest = min((oracle.runner.differences(passing[-1], setup) for setup in failing), key=len)
        if len(nearest) > MOST_SINGLED_OUT:
            names = abridged([each.factor.name for each in nearest])
            return f" So far it seems to lie among {len(nearest):,} differences: {names}."
        return (
            f" So far, and not confirmed, it passes with {kinds.describe(passing_values(nearest))}, "
            f"and fails with {kinds.describe(failing_values(nearest))}."
        )

    # The words for a cause.

    def _first_parts(self) -> list[Pair]:
        """Returns the parts of the cause that its verdict speaks of."""
        verdicts = _OF_CHANGES if self.verdict in _OF_CHANGES else [self.verdict]
        return [pair for pair in self.cause if self._verdict_of(pair) in verdicts]

    def _first_differences(self) -> list[Difference]:
        found = []
        for pair in self._first_parts():
            for each in pair.differences:
                # A pair that was not split can have several kinds.
                if self.verdict in _OF_CHANGES or each.factor.kind == pair.differences[0].factor.kind:
                    found.append(each)
        return found

    def _sentence(self) -> str:
        pair, differences = self.cause[0], self._first_differences()
        _, passing, failing = differences[0]
        names = [each.factor.name for each in differences]
        match self.verdict:
            case "order":
                return self._order_sentence(order_of(failing_values(differences))) + self._state_sentence()
            case "needs":
                order = self._describe_order(order_of(passing_values(differences)))
                return f"It needs an earlier test. It fails alone, and passes once {order}."
            case "concurrency":
                other = "another run of itself" if failing == self.failure.test else failing
                return f"It passes alone, and fails while {other} runs at the same time. There it {pair.failed.count}."
            case "seed" if passing and failing:
                titles = [GENERATORS[name].title for name in names if name in GENERATORS]
                return (
                    f"It depends on unseeded random numbers from {' and '.join(titles) or 'its generators'}. It fails "
                    f"with the seed {failing}, and passes with {passing}. Unseeded, {rates.describe(*self._alone)}."
                )
            case "uninitialised" if passing and failing:
                sites = "" if names == [FILL.name] else f", from {' and '.join(names)}"
                return (
                    f"It reads memory that nothing has filled{sites}. "
                    f"It fails when that holds {failing}, and passes with {passing}."
                )
            case "commit":
                return self._commit_sentence(pair)
        failing_text = kinds.describe(failing_values(differences))
        sentence = f"It fails because of {failing_text}. With {kinds.describe(passing_values(differences))} it passes."
        if len(pair.differences) > 1 and all(
            kind_of(each.factor).moves_together for each in pair.differences
        ):
            sentence += " Those could not be changed one at a time."
        return sentence

    def _further_sentence(self, pair: Pair) -> str:
        failing, passing = failing_values(pair.differences), passing_values(pair.differences)
        if self._verdict_of(pair) == "commit":
            return self._commit_sentence(pair)
        return f"It also takes {kinds.describe(failing)}: with {kinds.describe(passing)} it passes."

    def _order_sentence(self, order: Sequence[TestId]) -> str:
        if set(order) == {self.failure.test}:
            if len(order) == 1:
                return "It leaves something behind that makes its own next run in the process fail."
            return f"It leaves something behind each time, and fails once it has run {len(order):,} times."
        described = self._describe_order(order)
        if self._alone.failures:
            return f"It fails every time once {described}. It is also flaky: alone it {self._alone}."
        if other_way := self.oracle.evidence(self.failure.setup).other_way:
            return (
                f"It depends on the order of tests. Alone it fails in another way ({other_way}), "
                f"and it fails as in the run once {described}."
            )
        sentence = f"The cause is the order of tests. It passes alone, and fails once {described}."
        if len(order) > MOST_SINGLED_OUT:
            sentence += " Something builds up over them, so other tests may do as well."
        return sentence

    def _describe_order(self, order: Sequence[TestId]) -> str:
        """Says that some tests have run and some files have been imported."""
        counts = Counter(order)
        if len(counts) > MOST_SINGLED_OUT:
            return f"{len(counts):,} others have run ({abridged(list(counts))})"
        parts = []
        for id, count in counts.items():
            if not self.failure.suite.driver.is_test(id):
                parts.append(f"{id} has been imported")
            elif count == 1:
                parts.append(f"{id} has run")
            else:
                parts.append(f"{id} has run {count} times")
        return " and ".join(parts)

    def _state_sentence(self) -> str:
        if not self.state:
            return ""
        if not self.state.needed:
            growth = [f"{factor.name} from {before} to {after}" for factor, before, after in self.state.grows]
            if growth:
                return f" What grows in the process meanwhile: {', and '.join(growth)}."
            return " The state that is left behind was not found."
        changes = []
        for factor, passing, failing in (*self.state.needed, *self.state.alternatives):
            values = f" from {passing or 'unset'} to {failing or 'unset'}"
            changes.append(factor.name + (values if len(values) <= _LONGEST_VALUES else ""))
        which = "any of those" if self.state.alternatives else "that"
        return f" That changes {', and '.join(changes)}. With {which} put back, it passes."

    def _commit_sentence(self, pair: Pair) -> str:
        commit = pair.differences[0].failing
        if commit is None:
            return "It fails because of changes that are not committed yet. At the last commit it passes."
        sentence = (
            f"It has failed since the commit {commit[:10]} ({self._subject(commit)}). Just before, it passes."
        )
        if moved := moved_packages(self.oracle.runner, pair.passing, pair.failing):
            sentence += f" With that commit, these packages change: {', '.join(moved)}."
        return sentence

    def _subject(self, commit: Value) -> str:
        if commit is None:
            return "changes that are not committed"
        return subjects(self.failure.matrix.folder, "--no-walk", str(commit)).get(str(commit), "")

    # The command that shows the failure.

    @property
    def runs_to_fail(self) -> int:
        """How many runs of the witness are all but sure to show the failure."""
        count = self.oracle.count(self.witness) if self.cause or self.has_measured else Count()
        return SamplingPolicy.for_count(count).runs if count.failures else 1

    @property
    def witness_anywhere(self) -> Setup:
        """The witness, with the settings of its machine that it takes, so that it fails in another shell too."""
        recorded = machine.factors_of(self.failure.record.machine)
        stated: dict[Factor, Value] = {}
        for pair in self.cause:
            for factor, _, failing in pair.differences:
                if machine.is_in_home(factor):
                    stated[machine.HOME] = recorded.get(machine.HOME)
                elif factor.kind == "machine" and machine.can_vary(factor) and factor in recorded:
                    stated[factor] = failing
        return Setup({**stated, **self.witness})

    # JSON.

    def to_json(self) -> Json:
        factors = {}
        for pair in self.cause:
            for each in pair.differences:
                change = {"kind": each.factor.kind, **_change(each)}
                factors[json.dumps(change)] = change  # A test that must run three times is listed once.
        conditions = []
        for pair in self.conditions:
            conditions += [_change(each) for each in pair.differences]
        return {
            "verdict": self.verdict,
            "cause": self._details(),
            "factors": list(factors.values()),
            "conditions": conditions,
            "ruled_out": self.ruled_out,
            "untested": [each.text for each in self.untested],
            "runs": self.oracle.runs,
            "command": self.command,
            "test": self.failure.test,
            "cell": self.failure.cell.name,
            "suite": self.failure.suite.name,
            "summary": self.summary,
            "processes": self.processes,
            "tests": self.tests,
            "line": self.line,
            "trace": self.trace,
            "evidence": [
                {"experiment": what, **count._asdict()} for what, count in self.oracle.listed.items()
            ],
        }

    def _details(self) -> Json | None:
        if self.verdict == "flaky":
            return {"runs": self._alone.runs, "failures": self._alone.failures}
        if not self.cause:
            return None
        differences = self._first_differences()
        _, passing, failing = differences[0]
        names = list({each.factor.name: None for each in differences})
        match self.verdict:
            case "order":
                state = self.state or LeakedState()
                return {
                    "tests": names,
                    "state": [_change(each) for each in (*state.needed, *state.alternatives)],
                    **({"grows": [_change(each) for each in state.grows]} if state.grows else {}),
                }
            case "needs":
                return {"tests": names}
            case "concurrency":
                return {"tests": [failing]}
            case "seed":
                seeds = {"passing": passing and int(str(passing)), "failing": failing and int(str(failing))}
                return {
                    "generators": [name for name in names if name != SEED.name],
                    **seeds,
                    **self._alone._asdict(),
                }
            case "uninitialised":
                return {"site": None if names == [FILL.name] else names[0]}
            case "commit":
                return {"commit": failing, "subject": self._subject(failing)}
        return {"changes": [_change(each) for each in differences]}

    def to_stored(self) -> Json:
        setups = self.setups_to_store()
        return self.to_json() | ({"setups": setups} if setups else {})

    def setups_to_store(self) -> Json | None:
        """Returns the set-ups that `repro` and `trace` start from, as they are once read back."""
        if not (self.cause or self.verdict == "flaky"):
            return None
        pair = self.pair_to_trace
        setups = {
            "failing": self.witness_anywhere.to_json(),
            "cure": Setup(passing_values(pair.differences) if pair else {}).to_json(),
            "runs": self.runs_to_fail,
            "in_one_process": self.oracle.repeats_in_one_process and self.witness == self.failure.setup,
        }
        # An old release may work only with the other packages of its time.
        if pair and kind_of(pair.differences[0].factor).moves_together:
            setups["sides"] = [pair.passing.to_json(), pair.failing.to_json()]
        stored: Json = json.loads(json.dumps(setups))
        return stored


def _change(difference: Difference) -> Json:
    factor, passing, failing = difference
    return {
        "name": factor.name,
        "passing": kind_of(factor).show(passing),
        "failing": kind_of(factor).show(failing),
    }

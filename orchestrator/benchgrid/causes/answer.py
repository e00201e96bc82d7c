"""The answer of `why`: its verdict, the words and the command for it, and how it is stored."""

import json
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchgrid.causes.bisection import moved_packages
from benchgrid.causes.conclusions import LeakedState, RuledOut, Untested
from benchgrid.causes.evidence import is_numeric
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.oracle import Oracle, Pair
from benchgrid.causes.search.reduce import MOST_SINGLED_OUT
from benchgrid.causes.search.sampling import Count, SamplingPolicy
from benchgrid.engines.choose import engine_options
from benchgrid.factors import kinds
from benchgrid.factors.kinds import kind_of
from benchgrid.factors.kinds.axis import values_of
from benchgrid.factors.kinds.commit import subjects
from benchgrid.factors.kinds.earlier_test import EARLIER_TEST, order_of
from benchgrid.factors.kinds.fill import FILL
from benchgrid.factors.kinds.repeats import REPEATS
from benchgrid.factors.kinds.seed import SEED
from benchgrid.factors.overrides import as_options
from benchgrid.factors.setup import (
    Difference,
    Setup,
    Value,
    difference,
    failing_values,
    passing_values,
)
from benchgrid.findings import rates
from benchgrid.findings.words import abridged
from benchgrid.probe.generators import GENERATORS
from benchgrid.probe.protocol.ids import TestId, is_phase
from benchgrid.probe.protocol.messages import Json

_OF_CHANGES = ("axis", "package", "setting")
"""The verdicts whose `cause` is a list of changes."""
_LONGEST_VALUES = 120


@dataclass
class Answer:
    """What an investigation has concluded."""

    failure: RecordedFailure
    oracle: Oracle
    witness: Setup
    """The recorded set-up, with whatever else it takes for the test to fail."""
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
    command: str = ""
    """A command that shows the failure."""
    _ruled_out: dict[str, RuledOut] = field(default_factory=dict)

    def note(self, conclusion: RuledOut | Untested) -> None:
        if isinstance(conclusion, RuledOut):
            self._ruled_out.setdefault(conclusion.text, conclusion)
        elif conclusion not in self.untested:
            self.untested.append(conclusion)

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
        flake = self.oracle.count(self.cause[0].passing)
        if flake.failures and self.verdict != "order":
            sentences.append(f"It is also flaky: even then it {flake}.")
        if self.failure.is_hunt:
            for stand_in in self.cause[0].failed.trial.placement.fit.stand_ins:
                sentences.append(f"That rests on a stand-in: {stand_in}.")
        return " ".join(sentences)

    @property
    def is_conclusive(self) -> bool:
        return self.verdict not in ("inconclusive", "not-reproduced")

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
            return "inconclusive", "No cause was established."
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

    def finish(self, single_command: Sequence[str]) -> None:
        """Makes the command, from the start of one that runs the cell. It holds the whole of the failing set-up."""
        failure, engine = self.failure, self.oracle.runner.executor.engine
        words = [*single_command, *engine_options(engine)]
        if len(failure.cell.suites) > 1:
            words += ["--suite", failure.suite.name]
        changed = difference(Setup.of(failure.cell, failure.suite.name), self.witness)
        words += as_options({factor: value for factor, (_, value) in changed.items()})

        # A test that must run several times first is repeated, with all the others.
        order = Counter([*order_of(self.witness), failure.test])
        in_one_process = max(order.values()) * int(str(self.witness.get(REPEATS, 1)))
        runs = max(self.runs_to_fail * int(str(self.witness.get(REPEATS, 1))), in_one_process)
        if runs > 1:
            words += ["--repeat", str(runs)]
            is_cheap = self.oracle.repeats_in_one_process and self.witness == failure.setup
            if in_one_process == 1 and not is_cheap:
                words.append("--fresh")

        tests = [id for id in order if id != failure.test] + [failure.test]
        tests = [id for id in tests if not is_phase(id)]
        if tests:
            words.append("--")
            for argument in self.witness.of_kind("argument").values():
                words += shlex.split(str(argument or ""))
            # xdist would give each test or repeat to another process.
            if failure.has_xdist and (len(tests) > 1 or runs > 1):
                words.append("-n0")
        self.command = shlex.join(words + tests)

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
            "summary": self.summary,
            "processes": self.oracle.runner.processes,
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
        """Returns the JSON with the set-ups that `repro` and `trace` start from."""
        stored = self.to_json()
        if self.cause or self.verdict == "flaky":
            cure = passing_values(self.pair_to_trace.differences) if self.pair_to_trace else {}
            stored["setups"] = {
                "failing": self.witness.to_json(),
                "cure": Setup(cure).to_json(),
                "runs": self.runs_to_fail,
                "in_one_process": self.oracle.repeats_in_one_process and self.witness == self.failure.setup,
            }
        return stored


def _change(difference: Difference) -> Json:
    factor, passing, failing = difference
    return {
        "name": factor.name,
        "passing": kind_of(factor).show(passing),
        "failing": kind_of(factor).show(failing),
    }

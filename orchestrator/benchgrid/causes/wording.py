"""The sentences in which `why` says what it has found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from benchgrid.causes.bisection import moved_packages
from benchgrid.causes.conclusions import LeakedState
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.oracle import Oracle, Pair
from benchgrid.causes.search.reduce import MOST_SINGLED_OUT
from benchgrid.causes.search.sampling import Count
from benchgrid.factors import kinds
from benchgrid.factors.kinds import kind_of
from benchgrid.factors.kinds.commit import subjects
from benchgrid.factors.kinds.earlier_test import order_of
from benchgrid.factors.kinds.fill import FILL
from benchgrid.factors.setup import (
    Difference,
    Value,
    failing_values,
    passing_values,
)
from benchgrid.findings import rates
from benchgrid.findings.words import abridged
from benchgrid.probe.generators import GENERATORS
from benchgrid.probe.protocol.ids import TestId

_LONGEST_VALUES = 120


@dataclass(frozen=True)
class Wording:
    failure: RecordedFailure
    oracle: Oracle
    state: LeakedState | None

    @property
    def _alone(self) -> Count:
        return self.oracle.count(self.failure.setup)

    def of_narrowest_range(self) -> str:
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

    def of_cause(self, verdict: str, pair: Pair, differences: Sequence[Difference]) -> str:
        """Says what the differences are that give a verdict. `pair` has the first of them."""
        _, passing, failing = differences[0]
        names = [each.factor.name for each in differences]
        match verdict:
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

    def of_further_part(self, verdict: str, pair: Pair) -> str:
        failing, passing = failing_values(pair.differences), passing_values(pair.differences)
        if verdict == "commit":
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
        growth = [f"{factor.name} from {before} to {after}" for factor, before, after in self.state.grows]
        grows = f" What grows in the process meanwhile: {', and '.join(growth)}." if growth else ""
        if not self.state.needed:
            return grows or " The state that is left behind was not found."
        changes = []
        for factor, passing, failing in (*self.state.needed, *self.state.alternatives):
            values = f" from {passing or 'unset'} to {failing or 'unset'}"
            changes.append(factor.name + (values if len(values) <= _LONGEST_VALUES else ""))
        which = "any of those" if self.state.alternatives else "that"
        return f"{grows} That changes {', and '.join(changes)}. With {which} put back, it passes."

    def _commit_sentence(self, pair: Pair) -> str:
        commit = pair.differences[0].failing
        if commit is None:
            return "It fails because of changes that are not committed yet. At the last commit it passes."
        sentence = f"It has failed since the commit {commit[:10]} ({self.subject_of(commit)}). Just before, it passes."
        if moved := moved_packages(self.oracle.runner, pair.passing, pair.failing):
            sentence += f" With that commit, these packages change: {', '.join(moved)}."
        return sentence

    def subject_of(self, commit: Value) -> str:
        if commit is None:
            return "changes that are not committed"
        return subjects(self.failure.matrix.folder, "--no-walk", str(commit)).get(str(commit), "")

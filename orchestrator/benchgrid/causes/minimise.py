"""Shrinks the difference between a passing and a failing set-up, over all kinds of factor.

It works in passes, since one flat search would be worse: a build costs more than a variable, an axis is made of
variables and packages, and packages move together. The passes are:

1. Keep the fewest of the differences.
2. Replace each of those by its parts, such as an axis by what it brings, and go back to the first.
3. Part a package from those that it has dragged along.
4. Bisect a release or a commit, and go back to the third.

For a steady test, all of that is first done hastily, with one run for each step, and only the end is confirmed.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchgrid.causes.bisection import FailureSearch
from benchgrid.causes.clues import TOOLS
from benchgrid.causes.conclusions import RuledOut, Untested
from benchgrid.causes.oracle import Oracle, Pair
from benchgrid.causes.search.reduce import MOST_SINGLED_OUT, reduce, split
from benchgrid.causes.search.sampling import CannotRunError, Count, SamplingPolicy
from benchgrid.errors import BenchgridError
from benchgrid.factors import kinds
from benchgrid.factors.kind import Cost
from benchgrid.factors.kinds import kind_of
from benchgrid.factors.setup import Difference, Factor, Setup, failing_values, passing_values

_MOST_LISTED = 8
_MOST_PARTS = 8
_SLOW_SECONDS = 1
"""A quicker test is searched by halving, which takes more steps but fewer processes."""
_RUNS_AFTER_A_MISS = 6


class Minimiser:
    """Finds the smallest differences for one test. `pairs` always has the best so far, for when the time runs out."""

    def __init__(
        self,
        oracle: Oracle,
        durations: Mapping[str, float],
        suspects: Sequence[str],
        note: Callable[[RuledOut | Untested], None],
    ) -> None:
        """`durations` has the seconds that each test takes. `note` is told what is learnt on the way.

        `suspects` are the names of the factors to try first.
        """
        self.pairs: list[Pair] = []
        self._oracle, self._runner = oracle, oracle.runner
        self._durations, self._suspects, self._note = durations, suspects, note
        self._bisected: set[Factor] = set()

    def add(self, find: Callable[[], Pair | None]) -> Pair | None:
        """Adds what a search such as `fewest` finds, refined as far as it goes. Returns the search's own pair."""
        pair = self.add_hastily(find)
        if not pair and (pair := find()):
            self._refine(pair)
        return pair

    def add_hastily(self, find: Callable[[], Pair | None]) -> Pair | None:
        """Does the same with one run for each step. Unless new runs then confirm the end, it leaves no trace."""
        if self._oracle.suspects_chance:
            return None
        notes: list[RuledOut | Untested] = []
        before = list(self.pairs), set(self._bisected), self._note
        self._note = notes.append
        try:
            with self._oracle.hastily():
                pair = find()
                if pair:
                    self._refine(pair)
            found, bisected = self.pairs[len(before[0]) :], self._bisected
        finally:
            self.pairs, self._bisected, self._note = before

        confirmed = []
        for each in found:
            sure = self._oracle.pair(each.passing, each.failing, each.differences)
            # If chance has shown itself, any step may have gone astray.
            if not sure or self._oracle.suspects_chance:
                return None
            confirmed.append(replace(each, passed=sure.passed, failed=sure.failed))
        if pair:
            self.pairs, self._bisected = self.pairs + confirmed, bisected
            for conclusion in notes:
                self._note(conclusion)
        return pair

    def _refine(self, pair: Pair) -> None:
        position = len(self.pairs)
        known = set().union(*map(_factors, self.pairs))
        self.pairs += self._one_by_one(pair)
        while position < len(self.pairs):
            current = self.pairs[position]
            if _factors(current) <= known:
                del self.pairs[position]  # Another lead has come down to the same.
                continue
            try:
                smaller = self._smaller(current)
            except CannotRunError as error:
                self._note(Untested(f"what is beneath {_names(current.differences)}: {error}"))
                smaller = []
            if smaller:
                self.pairs[position : position + 1] = smaller
            else:
                position += 1

    # The fewest differences.

    def fewest(
        self, start: Setup, end: Setup, differences: Sequence[Difference], *, to_failing: bool
    ) -> Pair | None:
        """Returns the fewest of the differences between two set-ups that give the first the other's outcome.

        From a passing set-up, that is all that the failure needs. From a failing one, it is all that a cure needs.
        """
        search = _Search(self._oracle, start, end, len(differences), to_failing, self._note)
        policy = search.policy(differences)
        pair = self._reduce(search, differences, policy)
        if not pair and len(differences) > 1 and search.has_flipped(differences):
            # The test may not be as steady as it has seemed, and the search has to know its rates.
            search.sample([], _RUNS_AFTER_A_MISS)
            search.sample(differences, _RUNS_AFTER_A_MISS)
            if search.policy(differences) != policy:
                pair = self._reduce(search, differences, search.policy(differences))
            if not pair:
                text = f"which of {_names(differences)} it takes: no few of them held up"
                self._note(Untested(text, has_passed_there=True))
        if not pair:
            return None
        spare = []
        for each in differences:
            is_on_both_sides = pair.passing.get(each.factor, each.passing) != each.passing
            if each not in pair.differences and not is_on_both_sides:
                spare.append(each)
        if to_failing and len(spare) <= _MOST_LISTED:
            self._rule_out(spare, pair)
        return pair

    def _reduce(
        self, search: "_Search", differences: Sequence[Difference], policy: SamplingPolicy | None
    ) -> Pair | None:
        """Reduces the differences of each cost in turn. The dearest go first, so that the later runs are cheap."""
        if not policy:
            return None
        if len(differences) == 1:
            return search.pair(differences, is_checked=False)
        kept: list[Difference] = []
        is_checked = False
        for cost in sorted({kind_of(each.factor).cost for each in differences}, reverse=True):
            group = [each for each in differences if kind_of(each.factor).cost == cost]
            held = kept + [each for each in differences if kind_of(each.factor).cost < cost]
            if held and policy.fails(functools.partial(search.sample, held)):
                is_checked = False
                continue
            found = self._reduce_group(search, group, held, policy)
            if not found:
                return None
            kept += found
            is_checked = True

        # What only lets the others run, as a plugin does for its option, is no cause. Both sides get it.
        enabling = []
        for each in kept if 1 < len(kept) <= MOST_SINGLED_OUT else []:
            if not search.can_run([other for other in kept if other != each]):
                enabling.append(each)
        if 0 < len(enabling) < len(kept) and search.can_run(enabling):
            return search.pair([each for each in kept if each not in enabling], enabling, is_checked=False)
        return search.pair(kept, is_checked=is_checked)

    def _reduce_group(
        self,
        search: "_Search",
        group: Sequence[Difference],
        held: Sequence[Difference],
        policy: SamplingPolicy,
    ) -> list[Difference] | None:
        def sample(chosen: Sequence[Difference], runs: int) -> Count:
            return search.sample([*held, *chosen], runs)

        likely: Sequence[Difference] = list(filter(self._is_suspect, group))
        if not likely and any(each.factor.name in TOOLS for each in group):
            likely = [each for each in group if each.factor.name not in TOOLS]
        is_slow = self._durations.get(self._oracle.test, 0) >= _SLOW_SECONDS
        if not likely and is_slow and policy == SamplingPolicy():
            likely = self._likely(search, group, held)
        return reduce(group, sample, policy, self._cost, likely)

    def _likely(
        self, search: "_Search", candidates: Sequence[Difference], held: Sequence[Difference]
    ) -> Sequence[Difference]:
        """Narrows candidates down to the one or two that seem to decide, with trials side by side.

        Each step splits them into one part more than can run at once, and suspects the last if no other shows it.
        """
        while len(candidates) > 2 and self._oracle.width(search.start) > 1:
            parts = min(self._oracle.width(search.start) + 1, _MOST_PARTS)
            *tried, candidates = split(candidates, parts, self._cost)
            setups = [search.setup([*held, *part]) for part in tried]
            for part, has_failed in zip(tried, self._oracle.look_ahead(setups, in_answer=False), strict=True):
                if has_failed == search.to_failing:
                    candidates = part
                    break
        return candidates

    def _cost(self, difference: Difference) -> float:
        return self._durations.get(difference.factor.name, 0)

    def _rule_out(self, spare: Sequence[Difference], pair: Pair) -> None:
        for factor, passing, _ in spare:
            # Its trial may have dragged a package along, and a test that was not needed is no news.
            if kind_of(factor).cost is not Cost.TESTS and not kind_of(factor).moves_together:
                described = kind_of(factor).describe(factor, passing)
                self._note(RuledOut(f"{factor.name}: it fails with {described} too", pair.failed))

    def _one_by_one(self, pair: Pair) -> list[Pair]:
        """Returns a pair for each difference, in which only that one differs."""
        if not 1 < len(pair.differences) <= MOST_SINGLED_OUT:
            return [pair]
        pairs = []
        for each in pair.differences:
            others = [other for other in pair.differences if other != each]
            if pair.is_cure:
                sides = pair.passing, pair.failing | passing_values(others)
            else:
                sides = pair.passing | failing_values(others), pair.failing
            try:
                single = self._oracle.pair(*sides, [each], is_checked=True)
            except CannotRunError:
                single = None
            if not single:
                return [pair]
            pairs.append(single)
        return pairs

    # Refining one difference.

    def _smaller(self, pair: Pair) -> list[Pair]:
        """Returns what the first pass that applies makes of a pair."""
        # A suspect is likely the culprit itself, and between neighbouring releases there is less to part it from.
        suspects = [each for each in pair.differences if self._is_suspect(each)]
        return (
            self._narrowed(pair, suspects[:1])
            or self._into_parts(pair)
            or self._parted(pair)
            or self._narrowed(pair, pair.differences)
        )

    def _is_suspect(self, difference: Difference) -> bool:
        return difference.factor.name in self._suspects[:2]

    def _into_parts(self, pair: Pair) -> list[Pair]:
        """Returns the parts of a difference through which it matters, if it has such."""
        if len(pair.differences) > 1:
            return []
        (whole,) = pair.differences
        kind = kind_of(whole.factor)
        parts = kind.parts(whole, self._beneath(pair), pair.failed.attachments(kind.name))
        if not parts:
            return []
        with_all = pair.passing | failing_values(parts)
        # Packages that cannot all be mixed into the passing side may still be tried in part.
        with contextlib.suppress(CannotRunError):
            policy = self._oracle.policy(pair.passing, pair.failing)
            if policy and not policy.fails(self._oracle.sampler(with_all)):
                text = f"what {whole.factor.name} brings along: {_names(parts)}"
                self._note(RuledOut(text, pair.failed))
                return []
        smaller = self.fewest(pair.passing, with_all, parts, to_failing=True)
        return self._one_by_one(smaller) if smaller else []

    def _beneath(self, pair: Pair) -> list[Difference]:
        """Returns all that differs between a pair's set-ups as they have turned out."""
        passing, failing = self._runner.resolve(pair.passing), self._runner.resolve(pair.failing)
        found = []
        for kind in kinds.all_kinds().values():
            found += kind.differences(passing, failing)
        return found

    def _parted(self, pair: Pair) -> list[Pair]:
        """Returns a pair in which fewer packages move, or else one that names all that do, if either is news."""
        kind = kind_of(pair.differences[0].factor)
        if not all(kind_of(each.factor) is kind and kind.moves_together for each in pair.differences):
            return []

        def moved(passing: Setup, failing: Setup) -> list[Difference]:
            return kind.differences(self._runner.resolve(passing), self._runner.resolve(failing))

        together = sorted(moved(pair.passing, pair.failing), key=lambda each: not self._is_suspect(each))
        for between in _mixtures(pair.passing, together):
            # Whatever the test does there, that set-up takes the place of one side.
            with contextlib.suppress(CannotRunError):
                if not 0 < len(moved(pair.passing, between)) < len(together):
                    continue
                policy = self._oracle.policy(pair.passing, pair.failing)
                if policy and policy.fails(self._oracle.sampler(between)):
                    sides = pair.passing, between
                else:
                    sides = between, pair.failing
                if 0 < len(moved(*sides)) < len(together) and (
                    smaller := self._oracle.pair(*sides, moved(*sides))
                ):
                    self._bisected -= {each.factor for each in smaller.differences} - _factors(pair)
                    is_adjacent = pair.is_adjacent and set(smaller.differences) <= set(pair.differences)
                    return [replace(smaller, is_adjacent=is_adjacent)]
        if together and set(together) != set(pair.differences):
            return [replace(pair, differences=together)]
        return []

    def _narrowed(self, pair: Pair, candidates: Sequence[Difference]) -> list[Pair]:
        """Returns a pair in which one of some differences has been bisected down to neighbouring values."""
        for each in candidates[:MOST_SINGLED_OUT]:
            if each.factor not in self._bisected:
                self._bisected.add(each.factor)
                try:
                    if narrower := self._bisect(pair, each):
                        return [narrower]
                except (BenchgridError, CannotRunError) as error:
                    self._note(Untested(f"the steps of {each.factor.name} in between: {error}"))
        return []

    def _bisect(self, pair: Pair, whole: Difference) -> Pair | None:
        kind, factor = kind_of(whole.factor), whole.factor
        if not kind.can_bisect(whole):
            return None
        values = kind.between(
            factor, kind.show(whole.passing), kind.show(whole.failing), self._runner.resolve(pair.failing)
        )
        if not values or (values.is_backwards and kind.blames_one_step):
            return None
        # The working tree may turn out to be a commit, which the search then puts in its place.
        if len(values.steps) == 2 and (whole.failing is None) == (values.steps[-1].value is None):
            return replace(pair, is_adjacent=True)

        policy = self._oracle.policy(pair.passing, pair.failing)
        if not policy:
            raise CannotRunError("it both passes and fails at each end")
        search = FailureSearch(self._oracle, pair.failing, values, policy)
        search.followers = _factors(pair) - {factor}
        answer = search.run()
        if not answer.exact:
            for label, reason in answer.skipped.items():
                self._note(Untested(f"{answer.name_of(label)}: {reason}"))
        narrower = None
        if search.ends:
            narrower = self._oracle.pair(
                *search.ends, self._runner.differences(*search.ends), is_checked=True
            )
        if not narrower:
            raise CannotRunError("no boundary held up")
        return replace(narrower, is_adjacent=answer.exact)


@dataclass
class _Search:
    """The set-ups that lie between a start and an end, each of which has some of their differences."""

    _oracle: Oracle
    start: Setup
    _end: Setup
    _differences: int
    to_failing: bool
    _note: Callable[[Untested], None]
    _unusable: set[Setup] = field(default_factory=set)

    def setup(self, chosen: Sequence[Difference]) -> Setup:
        if len(chosen) == self._differences:
            return self._end
        if self.to_failing:
            return self.start | failing_values(chosen)
        return self.start | passing_values(chosen)

    def sides(self, chosen: Sequence[Difference], held: Sequence[Difference] = ()) -> tuple[Setup, Setup]:
        """Returns the passing and the failing one of two set-ups that differ in `chosen`. Both have `held`."""
        if self.to_failing:
            return self.setup(held), self.setup([*held, *chosen])
        return self.setup([*held, *chosen]), self.setup(held)

    def sample(self, chosen: Sequence[Difference], runs: int) -> Count:
        """Counts the runs that end unlike the start's. A mixture that cannot be run has none."""
        setup = self.setup(chosen)
        if setup not in self._unusable:
            try:
                return self._oracle.sampler(setup, seeks_passes=not self.to_failing)(runs)
            except CannotRunError as error:
                self._give_up(setup, error)
        return Count(0, runs)

    def can_run(self, chosen: Sequence[Difference]) -> bool:
        with contextlib.suppress(CannotRunError):
            if self._oracle.count(self.setup(chosen)).runs:
                return True
        self.sample(chosen, 1)
        return self.setup(chosen) not in self._unusable

    def _give_up(self, setup: Setup, error: CannotRunError) -> None:
        self._unusable.add(setup)
        self._note(Untested(f"{self._oracle.title(setup)}: {' '.join(str(error).split())}"))

    def policy(self, chosen: Sequence[Difference]) -> SamplingPolicy | None:
        try:
            return self._oracle.policy(*self.sides(chosen), seeks_passes=not self.to_failing)
        except CannotRunError:
            return SamplingPolicy()

    def has_flipped(self, chosen: Sequence[Difference]) -> bool:
        try:
            evidence = self._oracle.evidence(self.setup(chosen))
        except CannotRunError:
            return False
        return bool(evidence.failures if self.to_failing else evidence.passes)

    def pair(
        self, chosen: Sequence[Difference], held: Sequence[Difference] = (), *, is_checked: bool
    ) -> Pair | None:
        try:
            pair = self._oracle.pair(*self.sides(chosen, held), chosen, is_checked=is_checked)
        except CannotRunError as error:
            self._give_up(self.setup([*held, *chosen]), error)
            return None
        return pair and replace(pair, is_cure=not self.to_failing)


def _mixtures(passing: Setup, together: Sequence[Difference]) -> Iterator[Setup]:
    """Yields set-ups in which one of some packages has moved: with the others held, and else with what it drags."""
    for each in together[:MOST_SINGLED_OUT] if len(together) > 1 else []:
        yield passing | passing_values(together) | failing_values([each])
        yield passing | failing_values([each])


def _factors(pair: Pair) -> set[Factor]:
    return {each.factor for each in pair.differences}


def _names(differences: Sequence[Difference]) -> str:
    names = (each.factor.item or each.factor.name for each in differences)
    return ", ".join(itertools.islice(names, _MOST_LISTED))

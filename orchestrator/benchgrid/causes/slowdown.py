"""`bisect --slower`: finds the release, the day or the commit at which a benchmark became slower."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchgrid.bench.rounds import ERROR, STAGES, NoSample, Rounds, Sample
from benchgrid.bench.trials import cores_for, sample_of, sole_timer, timed
from benchgrid.causes.bisection import Bisection, Question, ReleaseSearch
from benchgrid.causes.releases import Release
from benchgrid.causes.search.boundary import Boundary, Narrowing, halve
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.causes.setups import Setup
from benchgrid.findings.ratios import Ratio, ratio_text
from benchgrid.results.model import TestKey


@dataclass(frozen=True, kw_only=True)
class SlowdownQuestion(Question):
    """A benchmark to bisect."""

    ratio: float
    """How many times slower than the good end a candidate must be to count as bad."""

    def search(
        self,
        releases: Sequence[Release],
        setup_for: Callable[[str], Setup],
        answer: Bisection,
        narrow: Narrowing | None = None,
    ) -> Bisection:
        with sole_timer(self.runner.executor.cancel):
            return SlowdownSearch(self, releases, setup_for, answer, narrow).run()


class SlowdownSearch(ReleaseSearch[SlowdownQuestion]):
    """Times each candidate in turns with the good end, so that a machine which slows down misleads no step."""

    def _find(self) -> Boundary | None:
        answer, last = self._answer, len(self._releases) - 1
        answer.slower = self._question.ratio
        if not (limit := self._limit()):
            return None

        def is_slow(position: int) -> bool | None:
            try:
                ratio = self._against_good_end(position, limit)
                if ratio.holds(limit):
                    raise CannotRunError(
                        f"at {ratio} it cannot be told from {ratio_text(limit)} times the time"
                    )
            except CannotRunError as error:
                self._skip(position, str(error))
                return None
            return ratio.value > limit

        low, high, is_exact = self._narrow(is_slow) if self._narrow else halve(last + 1, is_slow)
        # New rounds of the two against each other check the answer, and give the size of the step itself.
        step = self._compare(high, low, 1)
        measured = f"Timed in turns, {self._name(high)} takes {step} times as long as {self._name(low)}."
        if step.low <= 1:
            answer.remarks.append(f"No boundary held up when it was checked again. {measured}")
            return None
        answer.remarks.append(measured)
        if step.high < limit:
            answer.remarks.append("That is only a part of the slowdown. The rest came in other steps.")
        return Boundary(low, high, is_exact)

    def _limit(self) -> float | None:
        """Times the bad end, and returns the ratio that parts slow candidates from fast ones, if there is one."""
        asked = self._question.ratio
        ratio = self._against_good_end(len(self._releases) - 1, asked)
        measured = f"{self._name(-1)}, given as --bad, takes {ratio} times as long as --good"
        if ratio.low > asked:
            return asked
        if ratio.low <= 1:
            self._answer.remarks.append(f"{measured}, so it was not shown to be slower at all.")
            return None
        between = math.sqrt(ratio.value)
        if ratio.high < asked:
            self._answer.remarks.append(
                f"{measured}, which is less than {asked:g}. To find that, give --slower {ratio_text(between)}."
            )
            return None
        self._answer.remarks.append(
            f"{measured}, which cannot be told from {asked:g}. So the line was drawn at {ratio_text(between)}."
        )
        return between

    def _against_good_end(self, position: int, limit: float) -> Ratio:
        ratio = self._answer.ratios[self._releases[position].version] = self._compare(position, 0, limit)
        self._question.runner.notify(
            f"{self._name(position)}: {ratio} times as long as --good, in {ratio.rounds} rounds"
        )
        return ratio

    def _compare(self, position: int, baseline: int, limit: float) -> Ratio:
        """Times two positions in turns until their ratio's interval leaves out `limit`, or the rounds run out."""
        runner, test = self._question.runner, self._question.test
        key, positions = (
            TestKey(self._question.start.suite.name, test),
            {"baseline": baseline, "other": position},
        )
        trials = {side: runner.trial(self._setup_at(each), [test]) for side, each in positions.items()}
        cores = cores_for(trial.placement for trial in trials.values())

        def take_turn(side: str, _: Sequence[TestKey]) -> dict[TestKey, Sample | NoSample]:
            self._last = self._name(positions[side])
            result = runner.execute(timed(trials[side], [test], cores))
            sample = NoSample(result.broken_claim) if result.broken_claim else sample_of(test, result)
            if isinstance(sample, NoSample):
                raise CannotRunError(sample.reason)
            return {key: sample}

        rounds = Rounds(dict.fromkeys(positions, (key,)), take_turn)
        # The error is shared among the steps of the halving, the bad end and the last check.
        error = ERROR / (len(STAGES) * (math.ceil(math.log2(len(self._releases))) + 2))
        while True:
            rounds.run()
            ratio = rounds.ratio(key, "other", error) if rounds.count in STAGES else None
            if ratio and (not ratio.holds(limit) or rounds.count == STAGES[-1]):
                return ratio

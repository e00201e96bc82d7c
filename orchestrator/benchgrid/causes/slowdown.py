"""`bisect --slower`: finds the release, the day or the commit at which a benchmark became slower."""

import math
from collections.abc import Sequence

from benchgrid.bench.rounds import ERROR, STAGES, NoSample, Rounds, Sample
from benchgrid.bench.trials import cores_for, sample_of, timed
from benchgrid.causes.bisection import RangeSearch
from benchgrid.causes.oracle import Oracle
from benchgrid.causes.search.boundary import Boundary, halve
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors.kind import ValueRange
from benchgrid.factors.setup import SUITE
from benchgrid.findings.ratios import Ratio, ratio_text
from benchgrid.notices import show_progress
from benchgrid.results.model import TestKey


class SlowdownSearch(RangeSearch):
    """Times each candidate in turns with the good end, so that a machine which slows down misleads no step."""

    def __init__(self, oracle: Oracle, values: ValueRange, ratio: float) -> None:
        """`ratio` is how many times slower than the good end a candidate must be to count as bad."""
        super().__init__(oracle, oracle.start, values)
        self._ratio = self._answer.slower = ratio

    def _find(self) -> Boundary | None:
        answer = self._answer
        limit = self._limit()
        if not limit:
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

        if self._range.narrow:
            low, high, is_exact = self._range.narrow(is_slow)
        else:
            low, high, is_exact = halve([step.weight for step in self._range.steps], is_slow)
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
        asked = self._ratio
        ratio = self._against_good_end(len(self._range.steps) - 1, asked)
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
        ratio = self._answer.ratios[self._range.steps[position].label] = self._compare(position, 0, limit)
        show_progress(f"{self._name(position)}: {ratio} times as long as --good, in {ratio.rounds} rounds")
        return ratio

    def _compare(self, position: int, baseline: int, limit: float) -> Ratio:
        """Times two positions in turns until their ratio's interval leaves out `limit`, or the rounds run out."""
        runner, test = self._oracle.runner, self._oracle.test
        key = TestKey(str(self._start[SUITE]), test)
        positions = {"baseline": baseline, "other": position}
        trials = {side: self._oracle.trial(self._setup_at(each)) for side, each in positions.items()}
        cores = cores_for(trial.placement for trial in trials.values())

        def take_turn(side: str, _: Sequence[TestKey]) -> dict[TestKey, Sample | NoSample]:
            self._last = self._name(positions[side])
            result = runner.execute(timed(trials[side], [test], cores))
            if result.broken_claim:
                raise CannotRunError(result.broken_claim)
            sample = sample_of(test, result)
            if isinstance(sample, NoSample):
                raise CannotRunError(sample.reason)
            return {key: sample}

        rounds = Rounds(dict.fromkeys(positions, (key,)), take_turn)
        # The error is shared among the steps of the halving, the bad end and the last check.
        error = ERROR / (len(STAGES) * (math.ceil(math.log2(len(self._range.steps))) + 2))
        while True:
            rounds.run()
            if rounds.count not in STAGES:
                continue
            ratio = rounds.ratio(key, "other", error)
            if ratio and (not ratio.holds(limit) or rounds.count == STAGES[-1]):
                return ratio

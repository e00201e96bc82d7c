"""What the steps of `why` share: the means to run the test, and the record of what they have shown."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from benchgrid.execution.arguments import Arguments
from benchgrid.investigate.lab import Lab
from benchgrid.investigate.sampling import CannotRunError, Count, Sample, Standard
from benchgrid.investigate.setups import Setup
from benchgrid.investigate.subject import Subject
from benchgrid.investigate.symptoms import resembles


class Change(NamedTuple):
    name: str
    passing: str | None
    failing: str | None


@dataclass
class Verdict:
    verdict: str = "inconclusive"
    cause: dict[str, Any] | None = None
    sentence: str = "No cause was established."
    first: Sequence[str] = ()
    """What must run, or be imported, before the test for it to fail."""
    repeat: int = 1
    """How many runs are all but sure to show the failure."""
    fresh: bool = False
    ruled_out: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    evidence: dict[str, Count] = field(default_factory=dict)

    @property
    def is_answer(self) -> bool:
        return self.verdict not in ("inconclusive", "not-reproduced")


class Inquiry:
    def __init__(self, lab: Lab, subject: Subject) -> None:
        self.lab, self.subject = lab, subject
        self.verdict = Verdict()
        self.standard = Standard()
        self.fresh = True
        """Whether each run needs a process of its own."""
        self.other_way_alone: str | None = None
        """How it fails alone, if not as the run recorded."""
        given = subject.request.pytest_args
        self.options = Arguments.parse(given, lab.matrix.folder, lab.snapshot.root).options
        self.suite = replace(subject.suite, args=(*subject.suite.args, *self.options))

    @functools.cached_property
    def failing(self) -> Setup:
        return self.lab.setup_of(self.subject.cell)

    def sample(self, setup: Setup, first: Sequence[str] = ()) -> Sample:
        return lambda runs: self.run(setup, runs, first, fresh=self.fresh)

    def run(self, setup: Setup, runs: int, first: Sequence[str] = (), *, fresh: bool) -> Count:
        tally = self.lab.run(setup, self.suite, self.subject.test.id, runs, first=first, fresh=fresh)
        company = (
            "alone"
            if not first
            else f"after {' and '.join(first)}"
            if len(first) < 3
            else f"after {len(first):,} others"
        )
        what = f"{company}, in {setup.title}"
        count, other_way = tally.count, None
        if not tally.passes and not any(resembles(kind, self.subject.result) for kind in tally.failures):
            other_way = next(iter(tally.messages.values()))
            what += f", in another way ({other_way})"
        self.lab.notify(f"{what}: {count}")
        if len(first) < 3:
            self.verdict.evidence[what] = self.verdict.evidence.get(what, Count()).plus(count)
        if other_way is None:
            return count
        if setup is not self.failing:
            raise CannotRunError(f"it fails there in another way ({other_way})")
        # It may need an earlier test to get as far as the failure in question.
        self.other_way_alone = self.other_way_alone if first else other_way
        return Count(0, count.runs)

    def fails(self, setup: Setup) -> bool:
        return self.standard.fails(self.sample(setup))

    def confirms(self, failing: Setup, passing: Setup) -> bool:
        return self.standard.confirms(self.sample(failing), self.sample(passing))

    def blame(self, verdict: str, changes: Sequence[Change]) -> None:
        def side(field: str) -> str:
            joint = " " if verdict == "package" else "="
            values = [(change.name, getattr(change, field)) for change in changes]
            return " and ".join(
                f"no {name}" if value is None else f"{name}{joint}{value}" for name, value in values
            )

        self.verdict.verdict = verdict
        self.verdict.cause = {"changes": [change._asdict() for change in changes]}
        self.verdict.sentence = f"It fails because of {side('failing')}. With {side('passing')} it passes."

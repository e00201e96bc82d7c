"""Goes from a red run to proved patches: it asks `why`, picks the kind of patch by the cause, and proves each."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid.causes.answer import Answer
from benchgrid.causes.search.sampling import CannotRunError, OutOfTimeError
from benchgrid.causes.whole_run import why_run
from benchgrid.causes.why import FailureQuery, open_runner, why
from benchgrid.errors import BenchgridError
from benchgrid.files import write_atomically
from benchgrid.fix import bounds, expect, isolation, precision, seeds, tolerance
from benchgrid.fix.case import Case
from benchgrid.fix.copy import Copy
from benchgrid.fix.proof import Proof, prove
from benchgrid.fix.proposal import NoFixError, Proposal
from benchgrid.fix.rounding import NotRoundingError
from benchgrid.notices import notify
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.messages import Json
from benchgrid.results.answers import PATCH
from benchgrid.results.merge import load
from benchgrid.results.model import Status
from benchgrid.trace.after_why import trace_answers

OUT_OF_TIME = "The time ran out. The same command goes on from here."
_MAY_BE_ROUNDING = ("axis", "package", "setting", "machine", "seed", "flaky", "always")
"""The verdicts that rounding can lie behind."""
_SHARE_FOR_PATCHES = 1 / 3
"""This much of the time is kept, so that one stubborn finding does not leave all the others without a patch."""


@dataclass
class Fix:
    proposal: Proposal
    proof: Proof
    patch: bytes
    """It applies after the patches of the fixes before it."""
    tests: list[TestId]
    cause: str

    def to_json(self) -> Json:
        """Returns one entry of `fixes`.

        tests, patch: The tests that it mends, and a unified diff.
        kind: `tolerance`, `precision`, `bound`, `isolation`, `seed` or `xfail`.
        cause, summary: What `why` found, and what the patch does, as sentences.
        proof.cells: For each cell, the `failures` and `runs`, `without` the patch and `with` it.
        proof.not_run, proof.other_tests: The reason for each other cell, and how many other tests were
            checked.
        proof.comparisons: For a tolerance: its `site`, `name`, value `before` and `after`, the worst `error`,
            that error `in_higher_precision`, and the least that it still `catches`.
        proof.bounds: For a bound: each `package`, with the `failing` and the `passing` release.
        """
        return {
            "tests": self.tests,
            "kind": self.proposal.kind,
            "patch": self.patch.decode(errors="surrogateescape"),
            "proof": {**self.proof.to_json(), **self.proposal.evidence},
            "cause": self.cause,
            "summary": self.proposal.summary,
        }


@dataclass
class Unfixed:
    tests: list[TestId]
    reason: str
    line: str | None = None


@dataclass
class Fixes:
    """All that came of one command."""

    fixes: list[Fix] = field(default_factory=list)
    unfixed: list[Unfixed] = field(default_factory=list)
    patch: bytes = b""
    """All the patches as one."""
    files: dict[Path, tuple[bytes, bytes]] = field(default_factory=dict)
    """What each of the user's files held, and what it is to hold."""

    def to_json(self) -> Json:
        """Returns what `fix --json` prints.

        fixes: The patches, in the order in which they apply.
        unfixed: What has no patch, each as `{tests, reason, line}`.
        """
        return {
            "fixes": [each.to_json() for each in self.fixes],
            "unfixed": [vars(each) for each in self.unfixed],
        }

    def apply(self) -> None:
        """Changes the working tree. Each file is replaced in one step, and none is if one has been edited meanwhile."""
        for path, (before, _) in self.files.items():
            if not path.is_file() or path.read_bytes() != before:
                raise BenchgridError(
                    f"{path} has changed since the proof began, so nothing was applied. Run it again."
                )
        for path, (_, after) in self.files.items():
            write_atomically(path, after)


def fix(
    query: FailureQuery, seconds: float, single_command: Callable[[str], list[str]], *, may_hide: bool
) -> Fixes:
    """Finds and proves a patch for one test, or for each finding of a run. `may_hide` allows seeds and `expect`."""
    deadline, found = time.monotonic() + seconds, Fixes()
    if query.test:
        answers = [why(query, seconds, single_command)]
    else:
        settled = why_run(query, seconds, single_command, spare=seconds * _SHARE_FOR_PATCHES)
        answers = settled.answers
        for cell in load([settled.folder]).cells:
            if cell.status is Status.ERROR and not cell.failing:
                found.unfixed.append(
                    Unfixed([], f"The cell {cell.name} is an error, with no test to blame. See its report.")
                )
        if settled.left:
            reason = "Their cause was not looked for. Name one of them, or give it a larger --budget."
            found.unfixed.append(Unfixed([TestId(test.id) for test in settled.left], reason))
    if not answers:
        return found
    trace_answers(query, answers, deadline)

    with contextlib.ExitStack() as stack:
        records = [answer.failure.record for answer in answers]
        runner = stack.enter_context(open_runner(query, answers[0].failure.folder, records, warns=False))
        stack.enter_context(runner.within(max(0, deadline - time.monotonic())))
        copy = Copy(runner, stack)
        for answer in answers:
            _Mending(answer, copy, found, deadline, may_hide).run()
        found.patch = copy.diff({}, copy.accepted)
        for name, after in copy.accepted.items():
            found.files[copy.own_root / name] = copy.originals[name], after
    if found.patch:
        write_atomically(answers[0].failure.experiments_folder / PATCH, found.patch)
    return found


@dataclass
class _Mending:
    """The work on one answer. Its tests may take several patches, or have been mended by an earlier one."""

    _answer: Answer
    _copy: Copy
    _found: Fixes
    _deadline: float
    _may_hide: bool

    def run(self) -> None:
        left = list(self._answer.tests)
        while left:
            case = Case(self._answer, self._copy, left)
            try:
                done = self._mended_already(case) or self._mend(case)
            except NoFixError as error:
                done = self._give_up(case, str(error), is_about_one=isinstance(error, _OneFunctionError))
            except CannotRunError as error:
                done = self._give_up(case, f"The patch could not be tried: {' '.join(str(error).split())}")
            except OutOfTimeError:
                done = self._give_up(case, OUT_OF_TIME)
            left = [test for test in left if test not in done]

    def _mended_already(self, case: Case) -> list[TestId]:
        """Returns the tests that an earlier patch has been proved to mend too, as a raised floor may."""
        fixes, first = self._found.fixes, case.tests[0]
        for earlier in fixes:
            if first in earlier.tests and case.failure.cell.name in earlier.proof.with_it:
                return [test for test in case.tests if test in earlier.tests]
        for earlier in fixes:
            mended = earlier.proof.mended.get(case.failure.cell.name, set())
            if first in mended and not case.is_left_to_chance:
                earlier.tests += [test for test in case.tests if test in mended]
                return [test for test in case.tests if test in mended]
        return []

    def _mend(self, case: Case) -> Sequence[TestId]:
        notify(f"Looking for a patch for {case.tests[0]}.")
        try:
            proposal, proof = self._first_that_holds(case, self._proposals(case))
        except NoFixError as error:
            if not self._may_hide or self._answer.fails_only_elsewhere:
                raise
            if isinstance(error, _OneFunctionError) and case.may_be_numeric:
                case = replace(case, tests=case.of_first_function)
            elif isinstance(error, _OneFunctionError):
                case = replace(case, tests=[each for each in case.tests if not case.is_about_numbers(each)])
            proposal, proof = self._hide(case)
        before = dict(self._copy.accepted)
        self._copy.accepted.update(proposal.files)
        patch = self._copy.diff(before, proposal.files)
        self._found.fixes.append(Fix(proposal, proof, patch, list(proposal.tests), self._answer.summary))
        return proposal.tests

    def _first_that_holds(self, case: Case, proposals: Iterator[Proposal]) -> tuple[Proposal, Proof]:
        errors = []
        for proposal in proposals:
            try:
                return proposal, prove(case, proposal)
            except NoFixError as error:
                errors.append(error)
        raise errors[0]

    def _proposals(self, case: Case) -> Iterator[Proposal]:
        """Yields at least one patch that suits the cause, or raises NoFixError."""
        answer, verdict = self._answer, self._answer.verdict
        if answer.ran_out_of_time:
            raise OutOfTimeError
        if answer.fails_only_elsewhere:
            raise NoFixError(f"{answer.summary} A patch can be proved only where the test fails.")
        if verdict == "order":
            yield from isolation.proposals(case)
            return
        if any(each.factor.name == "precision" for each in case.differences) and case.failure.is_pytest_test:
            try:
                yield precision.propose(case)
            except NoFixError as error:
                raise _OneFunctionError(str(error)) from error
            return
        has_release = any(each.factor.kind == "package" for each in case.differences)
        refusal = NoFixError(f"{answer.summary} No patch suits that cause.")
        if verdict in _MAY_BE_ROUNDING and case.may_be_numeric:
            try:
                yield tolerance.propose(case)
                return
            except NoFixError as error:
                # To keep out a release that only rounds otherwise would hide an unstable formula just as well.
                if not isinstance(error, tolerance.NotNumericError):
                    refusal = error
                if not (has_release and isinstance(error, NotRoundingError | tolerance.NotNumericError)):
                    raise _OneFunctionError(str(refusal)) from error
        if not has_release:
            raise _OneFunctionError(str(refusal))
        yield bounds.propose(case, max(0, self._deadline - time.monotonic()))

    def _hide(self, case: Case) -> tuple[Proposal, Proof]:
        if self._answer.verdict == "seed":
            with contextlib.suppress(NoFixError):
                proposal = seeds.propose(case)
                return proposal, prove(case, proposal)
        return expect.propose_and_prove(case)

    def _give_up(self, case: Case, reason: str, *, is_about_one: bool = False) -> Sequence[TestId]:
        tests, answer = case.of_first_function if is_about_one else list(case.tests), self._answer
        line = answer.line if answer.failure.test in tests else None
        if line and (trace := answer.trace) and trace["causes"]:
            line = (trace["amplifier"] or trace["causes"][0])["site"]
            if line not in reason:
                reason += (
                    f" `trace` leads to {(trace['amplifier'] or trace['causes'][0])['operation']} at {line}."
                )
        alike = [each for each in self._found.unfixed if each.reason == reason]
        if alike:
            alike[0].tests += tests
        else:
            self._found.unfixed.append(Unfixed(tests, reason, line))
        return tests


class _OneFunctionError(NoFixError):
    """The reason holds only for the first test and its other parameters."""
